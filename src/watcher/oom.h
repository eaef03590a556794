/* The kernel's count of out-of-memory kills in this task's Slurm step. */
#ifndef RANKUP_WATCHER_OOM_H
#define RANKUP_WATCHER_OOM_H

#include <stdbool.h>
#include <stddef.h>

/* From the text of /proc/self/cgroup, the file that has the count. Gives false outside a step. */
bool oom_find_counter(const char *cgroups, char *path, size_t size);
/* -1 if there is no such count. */
long oom_count_kills(void);

#endif
