#include "agent/dialer.h"

#include <string.h>

#include "net/port.h"
#include "util/clock.h"
#include "util/number.h"

enum {
    /* The root greets a thousand callers one after another. */
    GREETING_TIMEOUT = 5 * SECOND,
    PROOF_TIMEOUT = 30 * SECOND,
    /* The first port is nearly always the one. */
    TRIES_OF_FIRST_PORT = 10,
};

static void hang_up(struct call *call)
{
    if (call->began)
        channel_close(&call->channel);
    call->began = 0;
}

static int check_greeting(struct dialer *dialer, const struct agent_message *greeting,
                          struct error *err)
{
    bool is_proven = greeting->greeting.proof_kind != PROOF_NONE;

    if (greeting->type != AGENT_GREETING)
        return fail(err, "another program answers there");
    if (strcmp(greeting->greeting.job, dialer->job) != 0)
        return fail(err, "another job, %.100s, meets there", greeting->greeting.job);
    dialer->is_refused = true;
    if (greeting->greeting.version != EXCHANGE_VERSION)
        return fail(err,
                    "its rankup speaks exchange version %d, and this one %d; use one on all nodes",
                    greeting->greeting.version, EXCHANGE_VERSION);
    if (greeting->greeting.proof_kind == (int)dialer->prover->kind)
        return 0;
    if (is_proven)
        return fail(
            err,
            "it asks for MUNGE, which does not work on this node (%s); mend that, or give all "
            "nodes --auth none",
            dialer->prover->why_not.text);
    return fail(err,
                "it does not prove its user by MUNGE, as this node can; mend MUNGE there, or give "
                "all nodes --auth none");
}

static int exchange_proofs(const struct dialer *dialer, struct channel *channel, const char *theirs,
                           int port, struct error *err)
{
    int64_t deadline = clock_now() + PROOF_TIMEOUT;
    char nonce[NONCE_SIZE], text[PROOF_MAX];
    struct agent_message answer;
    json_t *json = NULL;
    int result = -1;

    if (random_hex(nonce, sizeof(nonce), err) < 0 ||
        proof_make(dialer->prover, &(struct claim){false, dialer->job, theirs, port}, text, err) <
            0 ||
        channel_send(channel,
                     agent_pack(&(struct agent_message){AGENT_PROOF, .proof = {nonce, text}}),
                     deadline, err) < 0 ||
        channel_await(channel, &json, deadline, err) <= 0 || agent_parse(json, &answer, err) < 0)
        goto out;
    if (answer.type == AGENT_FAULT)
        error_set(err, STATUS_FAILED, "it says of this node: %s", answer.failure.text);
    else
        result = proof_check(dialer->prover, &(struct claim){true, dialer->job, nonce, port},
                             answer.type == AGENT_PROOF ? answer.proof.text : NULL, err);
out:
    json_decref(json);
    return result;
}

/* A refusal tells more than another's answer, and that more than a closed port. */
static void note(struct dialer *dialer, int weight, int port, const char *address, const char *text)
{
    int known = dialer->is_refused ? 2 : dialer->has_met_other;

    if (weight < known || (weight == 0 && port != dialer->ports[0]))
        return;
    dialer->has_met_other |= weight > 0;
    error_set(&dialer->obstacle, STATUS_FAILED, "%s port %d: %s", address, port, text);
}

/* Gives whether the call has become a proven link. */
static bool advance(struct dialer *dialer, struct call *call, int port, const char *address)
{
    struct agent_message greeting;
    struct error why;
    json_t *json = NULL;
    int got = channel_read(&call->channel, &json, &why);
    bool was_refused = dialer->is_refused, is_proven = false;

    if (got == 0 && clock_now() < call->began + GREETING_TIMEOUT)
        return false;
    if (got <= 0) {
        note(dialer, 0, port, address, got ? why.text : "no answer of rankup's");
    } else {
        dialer->is_refused = false;
        if (agent_parse(json, &greeting, &why) < 0)
            greeting = (struct agent_message){.type = AGENT_TYPES};
        is_proven =
            check_greeting(dialer, &greeting, &why) == 0 &&
            exchange_proofs(dialer, &call->channel, greeting.greeting.nonce, port, &why) == 0;
        /* A root that hangs up in the middle may be ending, and another may follow. */
        int weight = dialer->is_refused && why.status == STATUS_FAILED ? 2 : 1;
        dialer->is_refused = was_refused;
        if (!is_proven)
            note(dialer, weight, port, address, why.text);
        dialer->is_refused |= !is_proven && weight == 2;
    }
    json_decref(json);
    if (!is_proven)
        hang_up(call);
    return is_proven;
}

static void begin_call(struct dialer *dialer, struct call *call, int port, const char *address)
{
    struct error why;

    if (call->began)
        return;
    call->channel = channel_on(port_connect(address, port, &why));
    call->channel.limit = 2UL * PROOF_MAX;
    call->began = call->channel.fd < 0 ? 0 : clock_now();
    if (!call->began)
        note(dialer, 0, port, address, why.text);
}

int dialer_try(struct dialer *dialer, int64_t time)
{
    int ports = dialer->tries++ < TRIES_OF_FIRST_PORT ? 1 : dialer->port_count;
    int addresses = (int)earlier((int64_t)dialer->addresses.count, ROUTES_MAX);
    int64_t until = clock_now() + time;
    struct pollfd fds[DIALER_PORTS_MAX * ROUTES_MAX];
    struct error ignored;

    for (int i = 0; i < ports * addresses; i++)
        begin_call(dialer, &dialer->calls[i / addresses][i % addresses],
                   dialer->ports[i / addresses], dialer->addresses.items[i % addresses]);
    do {
        for (int i = 0; i < ports * addresses; i++) {
            struct call *call = &dialer->calls[i / addresses][i % addresses];
            if (call->began && advance(dialer, call, dialer->ports[i / addresses],
                                       dialer->addresses.items[i % addresses])) {
                call->began = 0;
                return call->channel.fd;
            }
            fds[i] = (struct pollfd){.fd = call->began ? call->channel.fd : -1, .events = POLLIN};
        }
    } while (poll_until(fds, ports * addresses, until, &ignored) > 0 && clock_now() < until);
    return -1;
}

void dialer_close(struct dialer *dialer)
{
    for (int i = 0; i < DIALER_PORTS_MAX * ROUTES_MAX; i++)
        hang_up(&dialer->calls[i / ROUTES_MAX][i % ROUTES_MAX]);
    strlist_free(&dialer->addresses);
}
