/* Finds the rank for which the others wait, from the ranks' ends and their answers to an inquiry. */
#ifndef RANKUP_CONTROL_HANG_H
#define RANKUP_CONTROL_HANG_H

#include "control/job_state.h"
#include "util/strlist.h"

/* For a job that has been silent for timeout, sets the failure, all but its onset. */
void hang_diagnose_silence(const struct job_state *job, int64_t timeout, struct failure *failure);
/* Whether some rank has timed out waiting for others. */
bool hang_has_timeout(const struct job_state *job);
/* Sets the failure to the rank that those waited for. Gives false if there is no such rank. */
bool hang_diagnose_timeout(const struct job_state *job, struct failure *failure);
/* Adds one message for each distinct stack, the rarest first. */
void hang_list_stacks(const struct job_state *job, struct strlist *messages);

#endif
