/* Runs one step after another, until one decides the job. */
#ifndef RANKUP_FAILOVER_STEPS_H
#define RANKUP_FAILOVER_STEPS_H

#include "failover/supervisor.h"

/* Gives the job's exit status, or -1. */
int steps_run(struct supervisor *supervisor, struct error *err);

#endif
