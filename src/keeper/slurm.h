/* Asks Slurm, by scontrol, how this job stands, or to run it again. Each call may take long. */
#ifndef RANKUP_KEEPER_SLURM_H
#define RANKUP_KEEPER_SLURM_H

#include "control/events.h"

enum slurm_state slurm_ask_job_state(void);
/* Of the step whose PMIx this job uses. That of a preempted job is ending. */
enum slurm_state slurm_ask_step_state(void);
/* Slurm may kill the caller before this returns. */
int slurm_requeue_job(struct error *err);

#endif
