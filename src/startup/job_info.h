/* How rank 0 comes to its decisions for the whole job. */
#ifndef RANKUP_STARTUP_JOB_INFO_H
#define RANKUP_STARTUP_JOB_INFO_H

#include "proto/node_plan.h"
#include "proto/rendezvous.h"
#include "startup/peers.h"

/* In rank 0. Sets its keeper to work, which makes the NCCL id. */
int job_info_decide(struct start *start, struct peers *peers, const struct identity *identity,
                    const struct node_plan *plan, struct job_info *info, struct error *err);
/* In every rank: corrects info by what the nodes have settled on since. */
int job_info_amend(struct start *start, const struct identity *identity,
                   const struct node_plan *plan, const struct settled *settled,
                   struct job_info *info, struct error *err);

#endif
