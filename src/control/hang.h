/*
 * Makes a job's failure of its diagnosis. Where that has no counters to go by, it picks a rank by
 * the ranks' ends, their processes' states and their silence.
 */
#ifndef RANKUP_CONTROL_HANG_H
#define RANKUP_CONTROL_HANG_H

#include "control/diagnosis.h"

/* For a job that has been silent, or has waited, for timeout. They set all but the onset. */
void hang_diagnose_silence(const struct diagnosis *diagnosis, int64_t timeout,
                           struct failure *failure);
void hang_diagnose_stall(const struct diagnosis *diagnosis, int64_t timeout,
                         struct failure *failure);
/* Whether some rank has timed out waiting for others. */
bool hang_has_timeout(const struct job_state *job);
/* Sets the failure to the rank that those waited for. Gives false if there is no such rank. */
bool hang_diagnose_timeout(const struct diagnosis *diagnosis, struct failure *failure);

#endif
