/* The stages on the GPUs, from the smallest part to the whole job, so that a fault has a place. */
#ifndef RANKUP_CHECK_STAGES_H
#define RANKUP_CHECK_STAGES_H

#include "check/check_run.h"

/* Copies, sums and bandwidth. */
int check_run_gpus(struct check_run *run, struct error *err);

#endif
