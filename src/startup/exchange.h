/* Step 3: the nodes settle on a network, and every rank learns what rank 0 has decided. */
#ifndef RANKUP_STARTUP_EXCHANGE_H
#define RANKUP_STARTUP_EXCHANGE_H

#include "proto/node_plan.h"
#include "startup/peers.h"

/* After a fault, which any rank but 0 carries on, info may be incomplete. */
int exchange_job_info(struct start *start, struct peers *peers, const struct identity *identity,
                      const struct node_plan *plan, struct job_info *info, struct error *err);

#endif
