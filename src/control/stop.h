/* The order to stop the ranks, which waits for a save that is between two of its files. */
#ifndef RANKUP_CONTROL_STOP_H
#define RANKUP_CONTROL_STOP_H

#include "control/phase.h"

/* Call it once the phase is PHASE_STOPPING. */
void stop_begin(struct control *control);
/* Unless it has been sent. */
void stop_send(struct control *control);
/* checkpoint is the one that may be unfinished, or NULL. */
void stop_handle_look(struct control *control, const char *checkpoint);
void stop_handle_timer(struct control *control);
/* A watcher holds its TERM back for a file that is open. */
void stop_handle_saving(struct control *control, int rank, const char *checkpoint);
void stop_handle_slow_death(struct control *control, int rank);

#endif
