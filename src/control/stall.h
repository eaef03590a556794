/* Ranks that wait long in one collective: the notice, and --stall-timeout. */
#ifndef RANKUP_CONTROL_STALL_H
#define RANKUP_CONTROL_STALL_H

#include "control/phase.h"

/* A rank has waited for the time of a notice. It sets TIMER_STALL, for all to be examined. */
void stall_note_wait(struct control *control);
/* When they have been. It may fail the attempt. */
void stall_evaluate(struct control *control);

#endif
