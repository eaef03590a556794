/* Finds out from the ranks' answers why a job stands still, and for whom the others wait. Pure. */
#ifndef RANKUP_CONTROL_DIAGNOSIS_H
#define RANKUP_CONTROL_DIAGNOSIS_H

#include "control/waits.h"

enum diagnosis_kind {
    DIAGNOSIS_NONE,
    DIAGNOSIS_ODD_STACK, /* the only one that does not rest on a wait */
    DIAGNOSIS_ABSENT,
    DIAGNOSIS_LEFT,
    DIAGNOSIS_ALONE, /* one rank waits for several that are together elsewhere */
    DIAGNOSIS_DIFFERENT_COLLECTIVES,
    DIAGNOSIS_DIFFERENT_SIZES,
    DIAGNOSIS_UNMATCHED,
    DIAGNOSIS_CYCLE,
    DIAGNOSIS_ALL_INSIDE,
    DIAGNOSIS_KINDS,
};

enum certainty { CERTAINTY_GUESS, CERTAINTY_LIKELY, CERTAINTY_CERTAIN };

struct diagnosis {
    struct waits waits;
    enum diagnosis_kind kind;
    enum certainty certainty;
    int culprit;             /* or -1 */
    const struct wait *wait; /* the one that the kind is about, or NULL */
    struct ranks suspects;   /* those that it might as well be, the culprit among them */
    int counterpart;         /* where ranks differ, one of the majority; else -1 */
    struct ranks cycle;      /* from the culprit on; each waits for the next */
};

/* answers has one for each rank, or NULL. The diagnosis borrows them, and the job. */
void diagnosis_make(const struct job_state *job, const struct liveness *const *answers,
                    struct diagnosis *diagnosis);
/* The same for the answers and the last waits that the job's records hold. */
void diagnosis_of_job(const struct job_state *job, struct diagnosis *diagnosis);
/* For each stack, the array of the ranks that are in it. The caller releases it. */
json_t *diagnosis_fold_stacks(const struct diagnosis *diagnosis);
void diagnosis_free(struct diagnosis *diagnosis);

#endif
