/* The head's side of the rendezvous; proto/rendezvous.h has the protocol. */
#ifndef RANKUP_KEEPER_RENDEZVOUS_H
#define RANKUP_KEEPER_RENDEZVOUS_H

#include <jansson.h>
#include <stdbool.h>

#include "keeper/conns.h"
#include "proto/rendezvous.h"

struct round_summary {
    int reported;
    int first_route;
    int last_route;
    int last_route_node;
    bool nccl_needs_interface;
};

struct rendezvous {
    struct conns conns;
    int nodes;
    struct conn **by_node;
    bool *has_reported;
    struct round_summary round;
    json_t *diagnostics;
    struct strlist addresses; /* of all nodes */
    int lost;                 /* the first node that hung up after reporting, or -1 */
    bool failed;              /* node 0 has been sent a fault or a loss */
};

void rendezvous_open(struct rendezvous *rendezvous, int nodes);
/* Whether all nodes have reported, and wait for rendezvous_answer. */
bool rendezvous_is_complete(const struct rendezvous *rendezvous);
/* Starts the next round, unless the diagnostics have a fault. */
void rendezvous_answer(struct rendezvous *rendezvous, struct rendezvous_message answer);
void rendezvous_close(struct rendezvous *rendezvous);

#endif
