/* How the controller makes a job state known: messages, the report, and the request to requeue. */
#ifndef RANKUP_KEEPER_FINALIZE_H
#define RANKUP_KEEPER_FINALIZE_H

#include "control/job_state.h"

/* For a job that may be killed before its summary. */
void finalize_log_provisional(const struct job_state *job);
void finalize_log_failure(const struct job_state *job, int restarts);
/* path may be NULL. A failure is a warning. */
void finalize_write_report(const struct job_state *job, const char *path);
/*
 * Whether the failure that a TERM has set aside is to stand. From 26.05, Slurm ends the step of a
 * failed MPI program with that signal, while its job runs on. Asks Slurm.
 */
bool finalize_failure_stands(const struct job_state *job);
/* All of it, for a job that is over. One that is too late to requeue becomes a cancelled one. */
void finalize_close(struct job_state *job, const char *report, int restarts);

#endif
