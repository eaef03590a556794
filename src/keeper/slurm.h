/* Asks Slurm, by scontrol, how this job stands, or to run it again. Each call may take long. */
#ifndef RANKUP_KEEPER_SLURM_H
#define RANKUP_KEEPER_SLURM_H

#include "control/events.h"

struct slurm_answer slurm_ask(void);
/* Reads `scontrol show job`, without the step. restarts: the job's, when this run began. Pure. */
struct slurm_answer slurm_parse_job(const char *shown, long restarts);
/* Slurm may kill the caller before this returns. */
int slurm_requeue_job(struct error *err);

#endif
