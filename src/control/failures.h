/* The events that end an attempt, and the choice of its first failure among them. */
#ifndef RANKUP_CONTROL_FAILURES_H
#define RANKUP_CONTROL_FAILURES_H

#include "control/diagnosis.h"
#include "control/phase.h"

void failures_handle_exit(struct control *control, int rank, const struct engine_exit *exit);
void failures_handle_signal(struct control *control, int number);
/* what follows "rank 3 on n2". */
void failures_lose_rank(struct control *control, int rank, int exit_code, const char *what);
/* For the ranks that have not started, or not cleared, when their time is up. */
void failures_give_up_on_start(struct control *control, int64_t waited);
void failures_give_up_on_stop(struct control *control);
/* Keeps the failure if it outranks the first, and stops the ranks or waits for its cause. */
void failures_consider(struct control *control, const struct failure *failure);
/* The same for a hang that was found just now, with its diagnosis. */
void failures_consider_hang(struct control *control, const struct diagnosis *diagnosis,
                            struct failure *hang);
void failures_stop_ranks(struct control *control);
/* Whether the failure so far is that of a rank which waited for another, or lost it. */
bool failures_are_of_waiting(const struct control *control);

#endif
