/*
 * The main thread's part in start-up. The steps run on another thread, so that the deadline holds
 * even inside a library call that never returns.
 */
#ifndef RANKUP_STARTUP_WATCHDOG_H
#define RANKUP_STARTUP_WATCHDOG_H

#include "startup/start.h"

/* srun -K sends TERM as soon as a task dies. This leaves the time to name that task. */
enum { TERM_DELAY = 400 };

/*
 * Holds back the signals that end a job, and that of --requeue-on, for the rest of start-up; exec's
 * inherited_restore lets them through. Gives the descriptor for watchdog_run.
 */
int watchdog_hold_signals(const struct start *start, struct error *err);
/*
 * Runs steps, which set *is_watched once the keeper knows this rank's watcher. If they find it
 * set, they have been given up. Gives 0, -1, or the signal that has told the process to end.
 */
int watchdog_run(struct start *start, int (*steps)(struct error *), int signals,
                 atomic_bool *is_watched, struct error *err);

#endif
