/* A node's side of the roll call; keeper/roll.h has the protocol. */
#include <stdlib.h>
#include <string.h>

#include "net/port.h"
#include "shim/start.h"

enum {
    TURN_LENGTH = 200,
    TURNS = 10,
    ANSWER_PATIENCE = SECOND,
    /* Five lost SYNs in a row are a firewall, not congestion. */
    CONNECT_PATIENCE = 32 * SECOND,
};

#define ROUTE_ADVICE                                                                               \
    "choose a network that all nodes share with --interface, and check for a firewall between "    \
    "them"

void report_take_turn(const struct start *start)
{
    sleep_until(clock_now() + earlier(start->facts.node_rank + 1, TURNS) * TURN_LENGTH);
}

static int lost_keeper(const struct start *start, struct error *err)
{
    report_take_turn(start);
    return fail_with(err, STATUS_DEADLINE, "lost %s: %s; look for errors from that node above",
                     start->keeper_name, err->text);
}

/* Gives 1 with a message, 0 at until, or -1. */
static int hear(struct start *start, int64_t until, json_t **message, struct error *err)
{
    int got;

    while ((got = channel_read(&start->to_keeper, message, err)) == 0) {
        int ready = meeting_wait(&start->meeting, start->to_keeper.fd, POLLIN, until, err);
        if (ready <= 0)
            return ready;
    }
    return got > 0 ? 1 : lost_keeper(start, err);
}

static int tell(struct start *start, json_t *message, struct error *err)
{
    int64_t give_up = patience_begin(&start->patience, SLACK_NODE);

    return channel_send(&start->to_keeper, message, give_up, err) < 0 ? lost_keeper(start, err) : 0;
}

static int dial(struct start *start, const char *address, int port, struct error *err)
{
    int64_t give_up =
        earlier(patience_begin(&start->patience, SLACK_NODE), clock_now() + CONNECT_PATIENCE);

    start->to_keeper = channel_on(port_connect(address, port, err));
    if (start->to_keeper.fd >= 0) {
        int ready = meeting_wait(&start->meeting, start->to_keeper.fd, POLLOUT, give_up, err);
        if (ready < 0 || (ready > 0 && port_connected(start->to_keeper.fd, err) == 0))
            return ready < 0 ? -1 : 0;
        if (ready == 0)
            error_set(err, STATUS_DEADLINE, "no answer");
    }
    report_take_turn(start);
    return fail_with(err, STATUS_DEADLINE,
                     "cannot reach %s: %s; unless rank 0 has died, " ROUTE_ADVICE,
                     start->keeper_name, err->text);
}

int report_connect(struct start *start, struct error *err)
{
    const char *address, *secret;
    json_t *proof = NULL;
    int version, port;

    if (message_unpack(start->contact, err, "{sisssiss}", "version", &version, "address", &address,
                       "port", &port, "secret", &secret) < 0 ||
        version != EXCHANGE_VERSION || strlen(secret) != 2UL * SECRET_HALF) {
        report_take_turn(start);
        return fail(err, "rank 0 runs another version of rankup; use one version on all nodes");
    }
    (void)format_into(start->keeper_name, sizeof(start->keeper_name),
                      "the keeper on %s (%s port %d)", start->layout.hosts.items[0], address, port);
    if (dial(start, address, port, err) < 0 ||
        tell(start, json_pack("{ss#}", "secret", secret, SECRET_HALF), err) < 0)
        return -1;
    int got = hear(start, patience_begin(&start->patience, SLACK_BYSTANDER), &proof, err);
    const char *half = json_string_value(json_object_get(proof, "secret"));
    bool proven = half && strcmp(half, secret + SECRET_HALF) == 0;
    json_decref(proof);
    if (got == 0)
        return patience_give_up(&start->patience, start->keeper_name, "it is stopped or stuck",
                                err);
    if (got > 0 && !proven)
        return fail(err, "something else answers in place of %s; " ROUTE_ADVICE,
                    start->keeper_name);
    return got < 0 ? -1 : 0;
}

/* nodes is an array of node numbers. */
static void name_nodes(const struct layout *layout, const json_t *nodes, struct text *text)
{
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

/* Handles any message but the end of a round. Gives -1 if the wait is over. */
static int hear_news(struct start *start, const json_t *message, bool expired, struct error *err)
{
    const json_t *lost = json_object_get(message, "lost");
    struct text nodes = {0};
    int result = 0;

    name_nodes(&start->layout, lost ? lost : json_object_get(message, "missing"), &nodes);
    if (lost) {
        /* A rank that is left on that node can say more. */
        sleep_until(clock_now() + 2L * TURN_LENGTH);
        result = fail_with(err, STATUS_DEADLINE,
                           "%s was lost during start-up; look for errors from there above",
                           text_view(&nodes));
    } else if (expired) {
        result =
            patience_give_up(&start->patience, text_view(&nodes),
                             "look for errors from there above. If the tasks are only slow, raise "
                             "--start-timeout; if they run, " ROUTE_ADVICE,
                             err);
    } else {
        patience_notice(&start->patience, text_view(&nodes));
    }
    text_free(&nodes);
    return result;
}

int report_wait(struct start *start, int fd, int64_t until, struct error *err)
{
    struct pollfd fds[] = {{.fd = fd, .events = POLLIN},
                           {.fd = start->to_keeper.fd, .events = POLLIN}};
    int ready = meeting_poll(&start->meeting, fds, COUNT_OF(fds), until, err);
    json_t *message = NULL;

    if (ready > 0 && fds[1].revents &&
        (hear(start, 0, &message, err) < 0 ||
         (message && hear_news(start, message, false, err) < 0)))
        ready = -1;
    json_decref(message);
    return ready;
}

json_t *report_round(struct start *start, json_t *findings, struct error *err)
{
    struct patience *patience = &start->patience;
    bool speaks = start->facts.node_rank == 0;
    bool expired = false;

    if (tell(start, json_pack("{siso}", "node", start->facts.node_rank, "findings", findings),
             err) < 0)
        return NULL;
    for (int64_t give_up = patience_begin(patience, speaks ? SLACK_JOB : SLACK_BYSTANDER);;) {
        json_t *message = NULL;
        int64_t until = speaks && !expired ? earlier(give_up, patience->next_notice) : give_up;
        int got = hear(start, until, &message, err);
        json_t *verdict = json_incref(json_object_get(message, "findings"));
        if (got > 0 && !verdict)
            got = hear_news(start, message, expired, err) < 0 ? -1 : 1;
        json_decref(message);
        if (verdict || got < 0)
            return verdict;
        if (got > 0)
            continue;
        if (expired) {
            (void)patience_give_up(patience, start->keeper_name, "it is stopped or cut off", err);
            return NULL;
        }
        expired = clock_now() >= give_up;
        if (expired)
            give_up = clock_now() + ANSWER_PATIENCE;
        if ((expired || patience_notice_due(patience)) &&
            tell(start, json_pack("{sb}", "ask", true), err) < 0)
            return NULL;
    }
}
