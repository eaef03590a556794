/*
 * The main thread's part in start-up. The steps run on another thread, so that the deadline holds
 * even inside a library call that never returns.
 */
#ifndef RANKUP_STARTUP_WATCHDOG_H
#define RANKUP_STARTUP_WATCHDOG_H

#include "startup/start.h"

/*
 * Holds back the signals that end a job for the rest of start-up; exec's inherited_restore lets
 * them through. Gives the descriptor for watchdog_run.
 */
int watchdog_hold_signals(const struct inherited *inherited, struct error *err);
/* Runs steps. Gives 0, -1, or the signal that has told the process to end. */
int watchdog_run(struct start *start, int (*steps)(struct start *, struct error *), int signals,
                 struct error *err);
/* Prints the reason, once a node, and makes the launcher end the job with its status. */
void watchdog_end_job(struct start *start, const struct error *reason);
/* Prints the reason where the job is not to be ended by PMIx: once a node, or once if all tasks are
 * sure to have it. */
void watchdog_refuse(const struct start *start, const struct error *reason, bool shared);
/* Under --bind-only a failure is a warning, printed once a node. */
void watchdog_warn_unbound(const struct start *start, const struct error *reason);

#endif
