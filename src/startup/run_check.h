/* --check: runs rankup-check in this rank, before the engine. */
#ifndef RANKUP_STARTUP_RUN_CHECK_H
#define RANKUP_STARTUP_RUN_CHECK_H

#include "startup/start.h"

/*
 * Call it in every rank, after binding. Gives 0 if the job is sound; an exit status if it is not,
 * and some rank has said why; or -1. A signal to end that is held back, or a watched job's order to
 * end, gives 128 + the signal, and is left for the caller to find.
 */
int run_check(const struct start *start, struct error *err);

#endif
