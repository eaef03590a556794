/* A deadline for calls into CUDA and NCCL, which have none. */
#ifndef RANKUP_LIB_BOUNDED_H
#define RANKUP_LIB_BOUNDED_H

#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

/*
 * Runs function on another thread, with a copy of state, of that size, that is copied back when it
 * returns. At the deadline it fails with stuck as the reason. The thread then lives on, so all that
 * state points to must stay valid.
 */
int bounded_run(int (*function)(void *state, struct error *err), void *state, size_t size,
                const char *stuck, int64_t deadline, struct error *err);

#endif
