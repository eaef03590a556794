/* Made-up answers of a job that stands still, for the tests and the benchmark of the diagnosis. */
#ifndef RANKUP_TESTS_SIM_STANDSTILL_H
#define RANKUP_TESTS_SIM_STANDSTILL_H

#include "control/diagnosis_text.h"

struct standstill {
    struct job_state job;
    struct liveness *livenesses;
    const struct liveness **answers;
};

/* All ranks answer, have begun no collective, and wait for nothing. */
struct standstill standstill_open(int size);
void standstill_close(struct standstill *standstill);
/* The rank has waited a minute in it. A NULL group is gloo's default one, of all ranks. */
void standstill_wait(struct standstill *standstill, int rank, struct operation operation);
void standstill_finish(struct standstill *standstill, int rank, struct operation operation);
/*
 * Each step has an all_reduce in each tensor group, of that many neighbours, and then one in each
 * data group. A rank gets through stuck_after[rank] of these calls, or if that is -1 all that it
 * can.
 */
void standstill_train(struct standstill *standstill, int tensor_size, const int *stuck_after);

#endif
