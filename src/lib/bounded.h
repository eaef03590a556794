/* A deadline for calls into CUDA and NCCL, which have none. */
#ifndef RANKUP_LIB_BOUNDED_H
#define RANKUP_LIB_BOUNDED_H

#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

struct bounded {
    int (*call)(void *state, struct error *err);
    void *state;
    size_t size;       /* of state */
    const char *stuck; /* the reason to give at the deadline */
};

/*
 * Runs the call on another thread, with a copy of state that is copied back when it returns. A
 * thread that is given up on lives on, so all that state points to must stay valid.
 */
int bounded_run(const struct bounded *bounded, int64_t deadline, struct error *err);

#endif
