/* The command's Python environment, found without running it. */
#ifndef RANKUP_ENGINE_PYTHON_H
#define RANKUP_ENGINE_PYTHON_H

#include <stdbool.h>

#include "engine/command.h"
#include "util/strlist.h"

struct python {
    char *prefix;           /* NULL if the command has no environment that can be found */
    struct strlist folders; /* where packages are imported from, first one first */
};

/* Whether it is Python itself, or a script for it, without -E, -I or -S. */
bool python_loads_probe(const struct command *command, char *const *argv);
/* For a command that is not Python, such as a wrapper script, the active environment counts. */
void python_find(const struct command *command, const struct strlist *env, struct python *python);
bool python_has_package(const struct python *python, const char *name);
/*
 * Each adds the libraries to try, best first: LD_PRELOAD's, the environment's, LD_LIBRARY_PATH's,
 * the system's.
 */
void python_list_nccl(const struct python *python, const struct strlist *env,
                      struct strlist *paths);
void python_list_cuda_runtimes(const struct python *python, const struct strlist *env,
                               struct strlist *paths);
void python_free(struct python *python);

#endif
