/* The plugin in a task: after slurmstepd has forked it and given up root, and before its exec. */
#ifndef RANKUP_PLUGIN_TASK_H
#define RANKUP_PLUGIN_TASK_H

#include <sys/types.h>

#include <slurm/spank.h>

#include "util/error.h"

/* Puts rankup before the command where that is due. It fails only in a step that asked for it. */
int task_wrap(spank_t spank, int count, char *const *arguments, struct error *err);

#endif
