/* Asks Slurm to run this job again. */
#ifndef RANKUP_WATCH_REQUEUE_H
#define RANKUP_WATCH_REQUEUE_H

#include <stdbool.h>

#include "util/error.h"

/* Whether Slurm is known to be ending the job already, as after scancel. */
bool requeue_is_too_late(void);
/* Slurm may kill the caller before this returns. */
int requeue_job(struct error *err);

#endif
