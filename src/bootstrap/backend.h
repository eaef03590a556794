/*
 * What rankup needs of the way its job was started: who each rank is, and two records that go from
 * rank 0 to the others. backends.c has the table of those that exist.
 */
#ifndef RANKUP_BOOTSTRAP_BACKEND_H
#define RANKUP_BOOTSTRAP_BACKEND_H

#include <stdatomic.h>

#include "bootstrap/deadline.h"
#include "bootstrap/launch.h"
#include "bootstrap/layout.h"

struct identity {
    char job[JOB_NAME_MAX]; /* the same in all ranks, and in no other job of the node */
    char host[HOST_MAX];
    int rank;
    int size;
    int local_rank;
    int local_size;
    int local_ranks[LOCAL_RANKS_MAX]; /* ascending */
    bool is_one_machine;              /* though there may be several nodes */
    atomic_bool can_abort;            /* set as soon as it is so, even if joining then fails */
};

/* One rank's part in carrying the records. */
struct exchange {
    const struct launch *launch;
    const struct identity *identity;
    const struct layout *layout; /* NULL unless this rank leads its node */
    int node;
    int nodes;
    int earlier_runs;
    struct deadline *deadline;
    /* Polls fd, and fails as soon as another rank is lost. */
    int (*wait)(void *context, int fd, int64_t until, struct error *err);
    void *context;

    /* Rank 0 has these. The calls below set them elsewhere; one that does not parse stays NULL. */
    json_t *contact;
    json_t *job_info;
};

/* In the order of the calls. One that may block for good says on what, with deadline_block. */
struct backend {
    const char *name; /* for messages */
    /* Pure. node_only is --bind-only, which needs no other node. */
    bool (*applies)(const struct launch *launch, bool node_only);
    int (*join)(const struct launch *launch, const struct options *options,
                struct deadline *deadline, struct identity *identity, struct error *err);
    /* In a node's leader. */
    int (*read_layout)(const struct identity *identity, struct deadline *deadline,
                       struct layout *layout, struct error *err);

    /* In rank 0, which has no job_info yet: offers the contact to the other nodes. */
    int (*publish)(struct exchange *exchange, struct error *err);
    /* In every rank: brings the contact to the leaders of the other nodes. */
    int (*look_up)(struct exchange *exchange, struct error *err);
    /* In every rank, once all nodes have come to the rendezvous: spreads job_info. */
    int (*fence)(struct exchange *exchange, struct error *err);
    /* In any rank but 0: sets job_info, without waiting for another rank. */
    int (*fetch)(struct exchange *exchange, struct error *err);

    int (*leave)(struct deadline *deadline, struct error *err);
    /* If can_abort: has every rank end, and the launcher exit with the status. */
    void (*abort)(const struct error *reason);
    /*
     * NULL where the launcher kills the ranks, and abort never returns for long. Else whether
     * another rank has aborted, and this one is about to exit.
     */
    bool (*is_aborted)(void);
};

#endif
