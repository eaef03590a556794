/* The calls into the real libnccl, which is loaded at run time, and never into a rank's process. */
#ifndef RANKUP_GPU_NCCL_ID_H
#define RANKUP_GPU_NCCL_ID_H

#include "gpu/nccl.h"

struct nccl_id {
    char hex[2 * sizeof(struct nccl_unique_id) + 1];
    int version;
    const char *library; /* as it was asked for; NULL if none exists, and so no id */
    const char *file;
};

/* Makes an id with the first of the libraries that exists. It names a thread of this process. */
int nccl_make_id(char *const *libraries, struct nccl_id *id, struct error *err);

/* Not for users: `rankup OPTION LIBRARY...` is the process that tells a library's version. */
#define NCCL_HELPER_OPTION "--internal-nccl-version"
int nccl_print_version(char *const *libraries);

/* Equal for two paths only if they are copies of one file. Empty if there is none. */
struct nccl_text nccl_stamp(const char *path);

#endif
