/* Who waits for whom, from the probes' snapshots. Pure, and linear in the sizes of the groups. */
#ifndef RANKUP_CONTROL_WAITS_H
#define RANKUP_CONTROL_WAITS_H

#include "control/job_state.h"

struct ranks {
    int *items;
    int count;
};

/* A group's first unfinished collective, a transfer, or a call that leaves no record. */
struct wait {
    struct operation operation; /* as the first rank in it has it; a call has no group */
    struct ranks inside;        /* those that have it unfinished */
    struct ranks blocked;       /* those that are held up by it */
    struct ranks absent;        /* those that it needs, and that are not known to have come */
    struct ranks passed;        /* those that have finished it */
    int64_t waited;             /* the longest, of the blocked ranks */
};

struct rank_view {
    const struct liveness *answer; /* never NULL: a rank that has not answered has an empty one */
    bool has_answered;
    bool is_blocked;
    bool has_left;  /* with 0 */
    int waiters;    /* how many blocked ranks wait for it directly, at least */
    bool is_missed; /* its counters show that a blocked rank waits for it */
    struct operation *pending;
    int pending_count;
    int known_count;           /* with the finished ones, which follow the pending */
    int first_wait, needed_by; /* one that holds it up, and one that it is absent from; or -1 */
};

struct waits {
    const struct job_state *job;
    struct rank_view *ranks;
    struct wait *items;
    int count;
    int blocked;    /* how many ranks are */
    int64_t waited; /* the longest */
};

void waits_find(const struct job_state *job, const struct liveness *const *answers,
                struct waits *waits);
/* How the rank has called that collective, or NULL if that is not known. */
const struct operation *waits_operation_of(const struct waits *waits, const struct wait *wait,
                                           int rank);
void waits_free(struct waits *waits);

void ranks_add(struct ranks *ranks, int rank);
/* The caller frees the items. */
struct ranks ranks_of_array(const json_t *array);

#endif
