/* --check: runs rankup-check in this rank, before the engine. */
#ifndef RANKUP_CMD_RUN_CHECK_H
#define RANKUP_CMD_RUN_CHECK_H

#include "startup/rank_setup.h"

/*
 * Call it in every rank, after binding. Gives 0 if the job is sound; an exit status if it is not,
 * and some rank has said why; or -1. A signal to end that is held back, or a watched job's order to
 * end, gives 128 + the signal, and is left for the caller to find. orders is a watcher's connection
 * to its keeper, or -1: before any engine runs, nothing comes there but that order.
 */
int run_check(const struct start *start, const struct rank_setup *setup, int orders,
              struct error *err);

#endif
