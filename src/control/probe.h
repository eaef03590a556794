/*
 * Asks the watchers how their ranks are, so that none has to report while all is well: after
 * --hang-timeout of silence, and before stopping a job in which a rank has failed while it waited.
 */
#ifndef RANKUP_CONTROL_PROBE_H
#define RANKUP_CONTROL_PROBE_H

#include "control/phase.h"

/* A rank has started, which is a sign of life. */
void probe_note_start(struct control *control);
void probe_for_silence(struct control *control);
void probe_for_timeouts(struct control *control);
void probe_handle_answer(struct control *control, const struct message *message);
/* When all have answered, or the time for that is up. */
void probe_evaluate(struct control *control);

#endif
