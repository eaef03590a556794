/* Step 2: the node's ranks meet, and their leader plans where each is to run. */
#ifndef RANKUP_STARTUP_NODE_H
#define RANKUP_STARTUP_NODE_H

#include "proto/node_plan.h"
#include "startup/peers.h"

/* contact is rank 0's, for its leader, and NULL in the others. */
int node_meet(struct start *start, struct peers *peers, const struct identity *identity,
              json_t *contact, struct node_plan *plan, struct error *err);
/* For step 5, on the thread that is to call exec. */
void node_bind(const struct start *start, const struct node_plan *plan);

#endif
