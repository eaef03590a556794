/* Programs that only run another, such as env, timeout, uv run, apptainer exec and sh -c. Pure. */
#ifndef RANKUP_ENGINE_WRAPPERS_H
#define RANKUP_ENGINE_WRAPPERS_H

#include "util/strlist.h"

/* Gives the words from the first that belongs to no wrapper. A shell counts as none. */
char *const *wrappers_skip(char *const *command);

/* What `sh -c` or `env -S` is told to run. It starts as {0}. */
struct script {
    struct strlist words; /* less their quotes; each command is followed by SCRIPT_END */
    bool varies;          /* it branches or reads a worker's variables, so ranks may differ */
};

#define SCRIPT_END "\n"

/* Whether command is such a one. If so, its script is added. */
bool wrappers_add_script(char *const *command, struct script *script);

#endif
