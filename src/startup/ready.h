/* The end of step 3: each rank gets its engine ready, and none starts until all are. */
#ifndef RANKUP_STARTUP_READY_H
#define RANKUP_STARTUP_READY_H

#include "startup/peers.h"
#include "startup/rank_setup.h"

/* Also links this node's keeper to the head. A failure is the rank's fault: see start_fault. */
int ready_prepare(struct start *start, struct peers *peers, const struct identity *identity,
                  const struct node_plan *plan, const struct job_info *info,
                  struct rank_setup *setup, struct error *err);
/* Whether this rank is to be watched, and has a keeper for that. */
bool ready_can_watch(const struct start *start, const struct node_plan *plan,
                     const struct job_info *info);
/* The last rendezvous, which carries every rank's diagnostics. Prints the summary. */
int ready_await_all(struct start *start, struct peers *peers, const struct identity *identity,
                    const struct node_plan *plan, const struct rank_setup *setup,
                    struct error *err);

#endif
