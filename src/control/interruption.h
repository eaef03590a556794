/* Why a signal has come from outside, by what Slurm says, and what the user can do about it. */
#ifndef RANKUP_CONTROL_INTERRUPTION_H
#define RANKUP_CONTROL_INTERRUPTION_H

#include "control/phase.h"

/* Whether Slurm may know more of the job's signal. */
bool interruption_may_be_slurms(const struct job_state *job);
/* A warned job that Slurm is ending is cancelled, and not requeued. */
void interruption_handle_answer(struct control *control, const struct slurm_answer *answer);
/* For a failed attempt: says so if it has died of a warning that no --requeue-on names. */
void interruption_log_unheeded(struct control *control);

#endif
