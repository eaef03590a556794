/* Makes an NCCL id with the real libnccl, which is loaded at run time. */
#ifndef RANKUP_KEEPER_ROOT_H
#define RANKUP_KEEPER_ROOT_H

#include <limits.h>
#include <stdbool.h>

#include "util/error.h"
#include "util/strlist.h"

enum { NCCL_ID_BYTES = 128 };

struct nccl_root {
    char id[2 * NCCL_ID_BYTES + 1]; /* hex; empty if no library was found */
    int version;                    /* as ncclGetVersion gives it */
    char library[PATH_MAX];
};

/*
 * Uses the first of the libraries that exists, in the environment env, which replaces the
 * process's own. The id names a thread of this process, so only the keeper may call it.
 */
int nccl_start_root(const struct strlist *libraries, const struct strlist *env,
                    struct nccl_root *root, struct error *err);

#endif
