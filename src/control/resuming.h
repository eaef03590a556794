/* The checkpoint of each attempt: which ones to give up on, and what can be said of the choice. */
#ifndef RANKUP_CONTROL_RESUMING_H
#define RANKUP_CONTROL_RESUMING_H

#include "control/phase.h"

/* Call it once for each failed attempt. It may add the attempt's checkpoint to the rejected. */
void resuming_note_failure(struct control *control);
/* For the attempt that has just begun. */
void resuming_log_restart(struct control *control);
/* For a job that has failed for good. */
void resuming_log_suspicion(struct control *control);
void resuming_note_last(struct control *control, const struct checkpoint_choice *last);
/* Warns if the next run of a requeued job will repeat work. */
void resuming_log_requeue(struct control *control);

#endif
