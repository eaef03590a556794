/* Asks a short-lived copy of rankup, which may load libraries that a rank must not. */
#ifndef RANKUP_PROC_HELPER_H
#define RANKUP_PROC_HELPER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/clock.h"
#include "util/strlist.h"

/* A helper ends by itself after this. Without persistence mode, a first CUDA call takes seconds. */
enum { HELPER_TIMEOUT = 20 * SECOND };

/* Gives the pipe on which the answer comes, or -1. Call it on a thread that takes no signals. */
int helper_start(const struct strlist *argv, const struct strlist *env);
/* Reads the first line of the answer, and closes the pipe. */
bool helper_finish(int answer, char *line, size_t size, int64_t deadline);

#endif
