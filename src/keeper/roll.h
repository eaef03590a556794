/*
 * The keeper's roll call, taken twice. Before the PMIx fence it shows exactly which nodes are
 * missing, which a fence cannot. After it, it shows that none fell out, as a fence can succeed
 * without a rank.
 *
 *   node                       keeper
 *   {secret: first half}  ->
 *                         <-   {secret: second half}
 *   {node, findings}      ->                           once in each round
 *   {ask: true}           ->                           any number of times
 *                         <-   {missing: [node...]}
 *                         <-   {findings}              when all have reported
 *                         <-   {lost: [node]}          as soon as one hangs up
 *
 * Only node 0 hears of warnings, a fault or a lost node: it speaks for the job, and ends it.
 */
#ifndef RANKUP_KEEPER_ROLL_H
#define RANKUP_KEEPER_ROLL_H

#include <jansson.h>
#include <stdbool.h>

#include "util/error.h"

struct roll {
    int events; /* readable when roll_serve has work; -1 once the roll is closed */
    int listener;
    const char *secret;
    int nodes;
    int round;
    int reported; /* in this round */
    int lost;     /* the first node that hung up after reporting, or -1 */
    struct caller *callers;
    int capacity;
    int next_slot;
    struct caller **by_node;
    json_t *findings;
};

#define ROLL_CLOSED ((struct roll){.events = -1, .listener = -1})

/* Takes the listener and borrows the secret. Call roll_close also after a failure. */
int roll_open(struct roll *roll, int listener, const char *secret, int nodes, struct error *err);
/* Never waits for a stranger. Closes the roll once the nodes have been told to start. */
int roll_serve(struct roll *roll, struct error *err);
void roll_close(struct roll *roll);

#endif
