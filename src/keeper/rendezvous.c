#include "keeper/rendezvous.h"

#include <stdlib.h>
#include <string.h>

#include "net/address.h"
#include "proto/diagnostics.h"

static const struct round_summary new_round = {.first_route = ROUTES_MAX, .last_route = -1};

int rendezvous_open(struct rendezvous *rendezvous, int nodes, struct error *err)
{
    *rendezvous = (struct rendezvous){
        .nodes = nodes,
        .by_node = calloc((size_t)nodes, sizeof(struct conn *)),
        .has_reported = calloc((size_t)nodes, sizeof(bool)),
        .round = new_round,
        .diagnostics = json_object(),
        .addresses = json_array(),
        .lost = -1,
    };
    if (conns_open(&rendezvous->conns, err) < 0)
        return -1;
    return rendezvous->by_node && rendezvous->has_reported && rendezvous->diagnostics &&
                   rendezvous->addresses
               ? 0
               : fail_no_memory(err);
}

void rendezvous_close(struct rendezvous *rendezvous)
{
    conns_close(&rendezvous->conns);
    free(rendezvous->by_node);
    free(rendezvous->has_reported);
    json_decref(rendezvous->diagnostics);
    json_decref(rendezvous->addresses);
    *rendezvous = RENDEZVOUS_CLOSED;
}

static json_t *list_missing(const struct rendezvous *rendezvous)
{
    json_t *missing = json_array();

    for (int node = 0; missing && node < rendezvous->nodes; node++) {
        if (!rendezvous->has_reported[node] &&
            json_array_append_new(missing, json_integer(node)) < 0) {
            json_decref(missing);
            missing = NULL;
        }
    }
    return json_pack("{so}", "missing", missing);
}

static bool handle_report(struct rendezvous *rendezvous, struct conn *conn, const json_t *message)
{
    struct round_summary *round = &rendezvous->round;
    struct error ignored;
    json_t *diagnostics;
    int node, route = 0, astray = false;

    if (message_unpack(message, &ignored, "{sisos?is?b}", "node", &node, "findings", &diagnostics,
                       "route", &route, "astray", &astray) < 0 ||
        node < 0 || node >= rendezvous->nodes || route < 0 || route >= ROUTES_MAX ||
        rendezvous->has_reported[node] ||
        rendezvous->by_node[node] != (conn->number < 0 ? NULL : conn) ||
        diagnostics_merge(rendezvous->diagnostics, diagnostics, &ignored) < 0)
        return false;
    /* Only the first report has any. */
    (void)json_array_extend(rendezvous->addresses, json_object_get(message, "addresses"));
    conn->number = node;
    rendezvous->by_node[node] = conn;
    rendezvous->has_reported[node] = true;
    round->reported++;
    round->astray |= astray;
    round->first_route = route < round->first_route ? route : round->first_route;
    if (route > round->last_route) {
        round->last_route = route;
        round->last_route_node = node;
    }
    return true;
}

static bool handle_message(void *context, struct conn *conn, json_t *message)
{
    struct rendezvous *rendezvous = context;

    if (!json_object_get(message, "ask"))
        return handle_report(rendezvous, conn, message);
    /* Otherwise the question has crossed the end of its round. */
    if (conn->number >= 0 && rendezvous->has_reported[conn->number])
        conn_send(conn, list_missing(rendezvous));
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
}

int rendezvous_serve(struct rendezvous *rendezvous, struct error *err)
{
    if (conns_serve(&rendezvous->conns, &(struct conns_listener){handle_message, lose, rendezvous},
                    err) < 0)
        return -1;
    if (rendezvous->lost >= 0 && rendezvous->by_node[0] && !rendezvous->failed) {
        conn_send(rendezvous->by_node[0], json_pack("{s[i]}", "lost", rendezvous->lost));
        rendezvous->failed = true;
    }
    return 0;
}

bool rendezvous_is_complete(const struct rendezvous *rendezvous)
{
    return rendezvous->nodes && rendezvous->round.reported == rendezvous->nodes &&
           rendezvous->lost < 0 && !rendezvous->failed;
}

void rendezvous_answer(struct rendezvous *rendezvous, json_t *answer)
{
    /* After a fault the others stay on the line, in silence, until node 0 has ended the job. */
    rendezvous->failed = json_object_get(rendezvous->diagnostics, "fault") != NULL;
    for (int node = 0; node < (rendezvous->failed ? 1 : rendezvous->nodes); node++) {
        json_t *diagnostics = node ? json_object() : json_incref(rendezvous->diagnostics);
        bool whole = json_object_set_new(answer, "findings", diagnostics) == 0;
        conn_send(rendezvous->by_node[node], whole ? json_incref(answer) : NULL);
    }
    json_decref(answer);
    memset(rendezvous->has_reported, false, (size_t)rendezvous->nodes);
    rendezvous->round = new_round;
}
