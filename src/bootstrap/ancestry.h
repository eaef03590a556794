/*
 * What the processes above this one tell. Variables alone cannot tell a task from a command that
 * a person types in one task's shell, or show a task whose environment was cleaned.
 */
#ifndef RANKUP_BOOTSTRAP_ANCESTRY_H
#define RANKUP_BOOTSTRAP_ANCESTRY_H

#include "bootstrap/launch.h"

/* launch is what this process's own variables say. */
struct ancestry ancestry_read(const struct launch *launch);
/* Whether the text of /proc/self/cgroup names a step that srun started. Pure. */
bool ancestry_cgroup_is_step(const char *cgroups);

#endif
