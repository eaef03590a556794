/* --bind-only: the node's tasks meet without PMIx, and whatever goes wrong leaves them unbound. */
#ifndef RANKUP_CMD_BIND_ONLY_H
#define RANKUP_CMD_BIND_ONLY_H

#include "startup/node.h"

/* Stands in for steps 1 to 4. */
int bind_only_meet(struct start *start, struct peers *peers, struct identity *identity,
                   struct node_plan *plan, struct error *err);
/* Its failure is a warning, printed once a node. */
void bind_only_warn(const struct start *start, const struct error *reason);

#endif
