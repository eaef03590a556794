/*
 * The guard: a task on another node than the batch script's. Under --no-kill, Slurm keeps a job
 * whose script has died with its node, so the guard requeues or cancels it.
 */
#ifndef RANKUP_FAILOVER_GUARD_H
#define RANKUP_FAILOVER_GUARD_H

#include "proc/inherited.h"

#define GUARD_OPTION "--internal-guard"

/* Returns when it is dismissed, or has seen to the job. */
int guard_run(const char *batch_host, const struct inherited *inherited, struct error *err);

#endif
