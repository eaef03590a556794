/*
 * Asks the watchers how their ranks are, so that none has to report while all is well: after
 * --hang-timeout of silence, when a rank has waited long, and before stopping a job in which a rank
 * has failed while it waited.
 */
#ifndef RANKUP_CONTROL_INQUIRY_H
#define RANKUP_CONTROL_INQUIRY_H

#include "control/phase.h"

/* A rank has started, which is a sign of life. */
void inquiry_note_start(struct control *control);
void inquiry_for_silence(struct control *control);
void inquiry_for_stall(struct control *control);
void inquiry_for_timeouts(struct control *control);
void inquiry_handle_answer(struct control *control, const struct message *message);
/* When all have answered, or the time for that is up. */
void inquiry_evaluate(struct control *control);

#endif
