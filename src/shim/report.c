/* A node's side of the roll call; keeper/roll.h has the protocol. */
#include <stdlib.h>
#include <string.h>

#include "net/port.h"
#include "shim/start.h"

enum { TURN_LENGTH = 200, TURNS = 10, ANSWER_PATIENCE = SECOND };

#define ROUTE_ADVICE                                                                               \
    "choose a network that all nodes share with --interface, and check for a firewall between "    \
    "them"

struct call {
    struct start *start;
    struct channel channel;
    const char *address;
    const char *secret;
    int port;
    char keeper[HOST_MAX + 128]; /* for messages */
};

void report_take_turn(const struct start *start)
{
    sleep_until(clock_now() + earlier(start->facts.node_rank + 1, TURNS) * TURN_LENGTH);
}

/* Gives 1 with a message, 0 at until, or -1. */
static int hear(struct call *call, int64_t until, json_t **message, struct error *err)
{
    int got;

    while ((got = channel_read(&call->channel, message, err)) == 0) {
        int ready = meeting_wait(&call->start->meeting, call->channel.fd, POLLIN, until, err);
        if (ready <= 0)
            return ready;
    }
    if (got > 0)
        return 1;
    report_take_turn(call->start);
    return fail_with(err, STATUS_DEADLINE, "lost %s: %s; look for errors from that node above",
                     call->keeper, err->text);
}

static int tell(struct call *call, json_t *message, struct error *err)
{
    int64_t give_up = patience_begin(&call->start->patience, SLACK_NODE);

    if (channel_send(&call->channel, message, give_up, err) == 0)
        return 0;
    report_take_turn(call->start);
    return fail_with(err, STATUS_DEADLINE, "lost %s: %s; look for errors from that node above",
                     call->keeper, err->text);
}

/* Waits until the socket is ready. Node 0 gives the notices, and names this node in them. */
static int await_line(struct call *call, short events, struct error *err)
{
    struct start *start = call->start;
    int ready = meeting_wait(&start->meeting, call->channel.fd, events,
                             patience_begin(&start->patience, SLACK_NODE), err);

    if (ready != 0)
        return ready < 0 ? -1 : 0;
    report_take_turn(start);
    return patience_give_up(&start->patience, call->keeper, ROUTE_ADVICE, err);
}

static int connect_and_prove(struct call *call, struct error *err)
{
    json_t *proof = NULL;

    call->channel = channel_on(port_connect(call->address, call->port, err));
    if (call->channel.fd >= 0 && await_line(call, POLLOUT, err) < 0)
        return -1;
    if (call->channel.fd < 0 || port_connected(call->channel.fd, err) < 0) {
        report_take_turn(call->start);
        return fail_with(err, STATUS_DEADLINE,
                         "cannot reach %s: %s; unless rank 0 has died, " ROUTE_ADVICE, call->keeper,
                         err->text);
    }
    if (tell(call, json_pack("{ss#}", "secret", call->secret, SECRET_HALF), err) < 0 ||
        await_line(call, POLLIN, err) < 0 ||
        hear(call, clock_now() + ANSWER_PATIENCE, &proof, err) < 0)
        return -1;
    const char *half = json_string_value(json_object_get(proof, "secret"));
    bool proven = half && strcmp(half, call->secret + SECRET_HALF) == 0;
    json_decref(proof);
    return proven ? 0
                  : fail(err, "something else answers in place of %s; " ROUTE_ADVICE, call->keeper);
}

/* nodes is an array of node numbers. */
static void name_nodes(const struct call *call, const json_t *nodes, struct text *text)
{
    const struct layout *layout = &call->start->layout;
    bool *marked = calloc((size_t)layout->nodes, sizeof(*marked));

    text->failed |= !marked;
    for (size_t i = 0; marked && i < json_array_size(nodes); i++) {
        json_int_t node = json_integer_value(json_array_get(nodes, i));
        if (node >= 0 && node < layout->nodes)
            marked[node] = true;
    }
    text_add(text, "node%s ", plural((long)json_array_size(nodes)));
    if (marked)
        layout_describe(layout, marked, text);
    free(marked);
}

/* Handles any message but the verdict. Gives -1 if the wait is over. */
static int hear_news(struct call *call, const json_t *message, bool expired, struct error *err)
{
    const json_t *lost = json_object_get(message, "lost");
    struct patience *patience = &call->start->patience;
    struct text nodes = {0};
    int result = 0;

    name_nodes(call, lost ? lost : json_object_get(message, "missing"), &nodes);
    if (lost) {
        /* A rank that is left on that node can say more. */
        report_take_turn(call->start);
        result = fail_with(err, STATUS_DEADLINE,
                           "%s was lost during start-up; look for errors from there above",
                           text_view(&nodes));
    } else {
        text_add(&nodes, " to report to %s", call->keeper);
        if (expired)
            result = patience_give_up(patience, text_view(&nodes),
                                      "unless a rank has died there, " ROUTE_ADVICE, err);
        else
            patience_notice(patience, text_view(&nodes));
    }
    text_free(&nodes);
    return result;
}

static json_t *await_verdict(struct call *call, struct error *err)
{
    struct patience *patience = &call->start->patience;
    bool speaks = call->start->facts.node_rank == 0;
    int64_t give_up = patience_begin(patience, speaks ? SLACK_JOB : SLACK_BYSTANDER);
    bool expired = false;

    for (;;) {
        json_t *message = NULL;
        int64_t until = speaks && !expired ? earlier(give_up, patience->next_notice) : give_up;
        int got = hear(call, until, &message, err);
        json_t *verdict = json_incref(json_object_get(message, "findings"));
        if (got > 0 && !verdict)
            got = hear_news(call, message, expired, err) < 0 ? -1 : 1;
        json_decref(message);
        if (verdict || got < 0)
            return verdict;
        if (got > 0)
            continue;
        if (expired) {
            (void)patience_give_up(patience, call->keeper, "it is stopped or cut off", err);
            return NULL;
        }
        expired = clock_now() >= give_up;
        if (expired)
            give_up = clock_now() + ANSWER_PATIENCE;
        if ((expired || patience_notice_due(patience)) &&
            tell(call, json_pack("{sb}", "ask", true), err) < 0)
            return NULL;
    }
}

json_t *report_to_keeper(struct start *start, json_t *findings, struct error *err)
{
    struct call call = {.start = start, .channel = channel_on(-1)};
    json_t *verdict = NULL;

    if (message_unpack(start->offer, err, "{sssiss}", "address", &call.address, "control_port",
                       &call.port, "secret", &call.secret) < 0)
        return NULL;
    if (strlen(call.secret) != 2UL * SECRET_HALF) {
        error_set(err, STATUS_FAILED, "rank 0's record is damaged; use one rankup on all nodes");
        return NULL;
    }
    (void)format_into(call.keeper, sizeof(call.keeper), "the keeper on %s (%s port %d)",
                      start->layout.hosts.items[0], call.address, call.port);
    if (connect_and_prove(&call, err) == 0 &&
        tell(&call, json_pack("{sisO}", "node", start->facts.node_rank, "findings", findings),
             err) == 0)
        verdict = await_verdict(&call, err);
    channel_close(&call.channel);
    return verdict;
}
