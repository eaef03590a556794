/*
 * The keeper's roll call. Before the PMIx fence it shows exactly which nodes are missing, which a
 * fence cannot, and it is repeated until they agree on an address. After the fence it shows that
 * none fell out, as a fence can succeed without a rank.
 *
 *   node                                  keeper
 *   {node, findings, route, ...}     ->                         once in each round
 *   {ask: true}                      ->                         any number of times
 *                                    <-   {missing: [node...]}
 *                                    <-   {findings, ...}       when all have reported
 *                                    <-   {lost: [node]}        as soon as one hangs up
 *
 * route is the first of rank 0's addresses that the node reaches, astray tells that NCCL would not
 * reach rank 0, and addresses are the node's own. Only node 0 hears of warnings, a fault or a lost
 * node: it speaks for the job, and ends it.
 */
#ifndef RANKUP_KEEPER_ROLL_H
#define RANKUP_KEEPER_ROLL_H

#include <jansson.h>
#include <stdbool.h>

#include "net/lines.h"
#include "util/error.h"

struct roll_round {
    int reported;
    int first_route;
    int last_route;
    int last_route_node;
    bool astray;
};

struct roll {
    struct lines lines;
    int nodes;
    struct line **by_node;
    bool *has_reported;
    struct roll_round round;
    json_t *findings;
    json_t *addresses; /* of all nodes, in the form of routes_pack */
    int lost;          /* the first node that hung up after reporting, or -1 */
    bool failed;       /* node 0 has been told of a fault or a loss */
};

#define ROLL_CLOSED ((struct roll){.lines.events = -1})

/* Call roll_close also after a failure. */
int roll_open(struct roll *roll, int nodes, struct error *err);
int roll_serve(struct roll *roll, struct error *err);
/* Whether all nodes have reported, and wait for roll_answer. */
bool roll_is_complete(const struct roll *roll);
/* Starts the next round, unless the findings have a fault. Takes the reference to answer. */
void roll_answer(struct roll *roll, json_t *answer);
void roll_close(struct roll *roll);

#endif
