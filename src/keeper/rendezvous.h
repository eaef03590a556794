/*
 * The keeper's rendezvous. Before the PMIx fence it shows exactly which nodes are missing, which a
 * fence cannot, and it is repeated until they agree on an address. After the fence it shows that
 * none fell out, as a fence can succeed without a rank.
 *
 *   node                                  keeper
 *   {node, diagnostics, route, ...}     ->                         once in each round
 *   {ask: true}                      ->                         any number of times
 *                                    <-   {missing: [node...]}
 *                                    <-   {diagnostics, ...}       when all have reported
 *                                    <-   {lost: [node]}        as soon as one hangs up
 *
 * route is the first of rank 0's addresses that the node reaches, astray tells that NCCL would not
 * reach rank 0, and addresses are the node's own. Only node 0 hears of warnings, a fault or a lost
 * node: it speaks for the job, and ends it.
 */
#ifndef RANKUP_KEEPER_RENDEZVOUS_H
#define RANKUP_KEEPER_RENDEZVOUS_H

#include <jansson.h>
#include <stdbool.h>

#include "net/conns.h"
#include "util/error.h"

struct round_summary {
    int reported;
    int first_route;
    int last_route;
    int last_route_node;
    bool astray;
};

struct rendezvous {
    struct conns conns;
    int nodes;
    struct conn **by_node;
    bool *has_reported;
    struct round_summary round;
    json_t *diagnostics;
    json_t *addresses; /* of all nodes, in the form of routes_pack */
    int lost;          /* the first node that hung up after reporting, or -1 */
    bool failed;       /* node 0 has been told of a fault or a loss */
};

#define RENDEZVOUS_CLOSED ((struct rendezvous){.conns.events = -1})

/* Call rendezvous_close also after a failure. */
int rendezvous_open(struct rendezvous *rendezvous, int nodes, struct error *err);
int rendezvous_serve(struct rendezvous *rendezvous, struct error *err);
/* Whether all nodes have reported, and wait for rendezvous_answer. */
bool rendezvous_is_complete(const struct rendezvous *rendezvous);
/* Starts the next round, unless the diagnostics have a fault. Takes the reference to answer. */
void rendezvous_answer(struct rendezvous *rendezvous, json_t *answer);
void rendezvous_close(struct rendezvous *rendezvous);

#endif
