/* NCCL ids that all ranks agree on, and communicators from them. */
#ifndef RANKUP_LIB_COMMUNICATOR_H
#define RANKUP_LIB_COMMUNICATOR_H

#include "gpu/cuda.h"
#include "gpu/nccl.h"
#include "lib/collective.h"

struct request {
    struct nccl nccl;
    struct cuda cuda;     /* only for a communicator */
    struct error problem; /* a failure so far, which the other ranks are to hear of */
    /* RANKUP_NCCL_ID, or NULL. It serves the first round of the collective's scope, if it fits. */
    const char *keepers_id;
    long keepers_version;
    int64_t deadline;   /* for the other ranks to come */
    int64_t init_limit; /* how long NCCL's own start may take after that */
};

int communicator_agree_on_id(struct collective *collective, const struct request *request,
                             struct nccl_unique_id *id, struct error *err);
/*
 * Selects the rank's first GPU in the calling thread. The ranks fail together until NCCL is called;
 * *alone tells whether a failure came later, and may be this rank's only.
 */
int communicator_open(struct collective *collective, const struct request *request,
                      struct ncclComm **comm, bool *alone, struct error *err);

/* The rank that makes the nth of count ids: the first of the block that NCCL sends to that root. */
int communicator_root_rank(int nth, int count, int world_size);

#endif
