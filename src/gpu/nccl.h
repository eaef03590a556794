/*
 * The calls into NCCL that make a communicator. They are declared here, so that a build without
 * NVIDIA's headers lacks nothing; the test doubles hold them to the real headers.
 */
#ifndef RANKUP_GPU_NCCL_H
#define RANKUP_GPU_NCCL_H

#include "rankup.h"
#include "util/error.h"

struct nccl_unique_id {
    char bytes[RANKUP_NCCL_ID_BYTES];
};

/* A call gives 0 on success. */
struct nccl {
    int version;
    const char *(*error_string)(int result);
    int (*get_unique_id)(struct nccl_unique_id *id);
    int (*init_rank)(struct ncclComm **comm, int ranks, struct nccl_unique_id id, int rank);
    /* These are NULL in old releases. */
    const char *(*last_error)(struct ncclComm *comm);
    int (*init_rank_scalable)(struct ncclComm **comm, int ranks, int rank, int id_count,
                              struct nccl_unique_id *ids, void *config);
};

struct nccl_text {
    char text[48];
};

/* library is a handle of dlopen's, or RTLD_DEFAULT. */
int nccl_bind(struct nccl *nccl, void *library, struct error *err);
/* Binds the libnccl that the process has loaded, and loads none. */
int nccl_bind_loaded(struct nccl *nccl, struct error *err);
/* The words for a result that is no success, with any detail. */
void nccl_explain(const struct nccl *nccl, int result, struct error *err);
/* Gives 0 if result is a success. */
int nccl_check(const struct nccl *nccl, const char *call, int result, struct error *err);
/* "2.28.9" */
struct nccl_text nccl_version_text(int version);

#endif
