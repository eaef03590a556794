/* Asks Slurm, by its commands, how this job stands, or to end or requeue it. Each call may take
 * long. */
#ifndef RANKUP_KEEPER_SLURM_H
#define RANKUP_KEEPER_SLURM_H

#include "control/events.h"
#include "proto/job.h"
#include "util/text.h"

/* As Slurm's commands take it. */
int slurm_name_job(char *name, size_t size, struct error *err);
/* Adds what one of them prints, if it succeeds. output may be NULL. */
int slurm_run(char **argv, struct text *output, struct error *err);
struct slurm_answer slurm_ask(void);
/* Reads `scontrol show job`, without the step. restarts: the job's, when this run began. Pure. */
struct slurm_answer slurm_parse_job(const char *shown, long restarts);
/* Where the node's name does not do. Gives whether Slurm knows. */
bool slurm_ask_address(const char *node, char address[HOST_MAX]);
/* Adds "STEP NODES" for the user's steps, or those of one job. STATUS_NOT_FOUND without squeue. */
int slurm_list_steps(const char *job, int64_t timeout, struct strlist *lines, struct error *err);
/* Sends TERM to the tasks of JOB.STEP. A failure is not told: the caller is about to exit. */
void slurm_end_step(const char *step);
/* Slurm may kill the caller before this returns. */
int slurm_requeue_job(struct error *err);

#endif
