/* Runs one step to its end, and finds out which of its nodes are lost. */
#ifndef RANKUP_FAILOVER_STEP_RUN_H
#define RANKUP_FAILOVER_STEP_RUN_H

#include "failover/supervisor.h"

struct step_end {
    int status;
    bool is_cancelled;   /* the job is being ended from outside */
    bool was_all_silent; /* which says more of the supervisor's node than of the others */
};

/* Afterwards no node has a rank that runs. */
int step_run(struct supervisor *supervisor, struct step_end *end, struct error *err);

#endif
