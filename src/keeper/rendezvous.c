#include "keeper/rendezvous.h"

#include <stdlib.h>
#include <string.h>

#include "net/address.h"
#include "proto/diagnostics.h"
#include "util/memory.h"

static const struct round_summary new_round = {.first_route = ROUTES_MAX, .last_route = -1};

/* Takes the reference to nodes. */
static void send_nodes(struct conn *conn, enum rendezvous_type type, json_t *nodes)
{
    conn_send(conn, rendezvous_pack(&(struct rendezvous_message){type, .nodes = nodes}));
    json_decref(nodes);
}

static json_t *list_missing(const struct rendezvous *rendezvous)
{
    json_t *missing = json_array();

    for (int node = 0; node < rendezvous->nodes; node++) {
        if (!rendezvous->has_reported[node])
            (void)json_array_append_new(missing, json_integer(node));
    }
    return missing;
}

static void report_loss(struct rendezvous *rendezvous)
{
    if (rendezvous->lost >= 0 && rendezvous->by_node[0] && !rendezvous->failed) {
        send_nodes(rendezvous->by_node[0], RENDEZVOUS_LOST, json_pack("[i]", rendezvous->lost));
        rendezvous->failed = true;
    }
}

static bool handle_report(struct rendezvous *rendezvous, struct conn *conn,
                          const struct rendezvous_message *message)
{
    struct round_summary *round = &rendezvous->round;
    int node = message->report.node, route = message->report.route;
    struct error ignored;

    if (node >= rendezvous->nodes || rendezvous->has_reported[node] ||
        rendezvous->by_node[node] != (conn->number < 0 ? NULL : conn) ||
        diagnostics_merge(rendezvous->diagnostics, message->diagnostics, &ignored) < 0)
        return false;
    for (int i = 0; i < message->report.addresses.count; i++)
        strlist_add(&rendezvous->addresses, "%s", message->report.addresses.items[i].number);
    conn->number = node;
    rendezvous->by_node[node] = conn;
    rendezvous->has_reported[node] = true;
    round->reported++;
    round->nccl_needs_interface |= message->report.nccl_needs_interface;
    round->first_route = route < round->first_route ? route : round->first_route;
    if (route > round->last_route) {
        round->last_route = route;
        round->last_route_node = node;
    }
    report_loss(rendezvous);
    return true;
}

static bool handle_message(void *context, struct conn *conn, json_t *json)
{
    struct rendezvous *rendezvous = context;
    struct rendezvous_message message;
    struct error malformed;

    if (rendezvous_parse(json, &message, &malformed) < 0)
        return false;
    if (message.type != RENDEZVOUS_ASK)
        return message.type == RENDEZVOUS_REPORT && handle_report(rendezvous, conn, &message);
    /* Otherwise the question has crossed the end of its round. */
    if (conn->number >= 0 && rendezvous->has_reported[conn->number])
        send_nodes(conn, RENDEZVOUS_MISSING, list_missing(rendezvous));
    return true;
}

static void lose(void *context, struct conn *conn, const char *why)
{
    struct rendezvous *rendezvous = context;

    (void)why;
    if (conn->number < 0)
        return;
    rendezvous->by_node[conn->number] = NULL;
    if (rendezvous->lost < 0)
        rendezvous->lost = conn->number;
    report_loss(rendezvous);
}

void rendezvous_open(struct rendezvous *rendezvous, int nodes)
{
    *rendezvous = (struct rendezvous){
        .conns = {.handle = handle_message, .lose = lose, .context = rendezvous},
        .nodes = nodes,
        .by_node = allocate((size_t)nodes, sizeof(struct conn *)),
        .has_reported = allocate((size_t)nodes, sizeof(bool)),
        .round = new_round,
        .diagnostics = json_object(),
        .lost = -1,
    };
}

void rendezvous_close(struct rendezvous *rendezvous)
{
    conns_close(&rendezvous->conns);
    free(rendezvous->by_node);
    free(rendezvous->has_reported);
    json_decref(rendezvous->diagnostics);
    strlist_free(&rendezvous->addresses);
    *rendezvous = (struct rendezvous){0};
}

bool rendezvous_is_complete(const struct rendezvous *rendezvous)
{
    return rendezvous->nodes && rendezvous->round.reported == rendezvous->nodes &&
           rendezvous->lost < 0 && !rendezvous->failed;
}

void rendezvous_answer(struct rendezvous *rendezvous, struct rendezvous_message answer)
{
    /* After a fault the others stay connected, without an answer, until node 0 has ended the job.
     */
    rendezvous->failed = json_object_get(rendezvous->diagnostics, "fault") != NULL;
    for (int node = 0; node < (rendezvous->failed ? 1 : rendezvous->nodes); node++) {
        answer.diagnostics = node ? NULL : rendezvous->diagnostics;
        conn_send(rendezvous->by_node[node], rendezvous_pack(&answer));
    }
    memset(rendezvous->has_reported, false, (size_t)rendezvous->nodes);
    rendezvous->round = new_round;
}
