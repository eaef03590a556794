/* Notices when the last of some processes, none of them a child, has ended. */
#ifndef RANKUP_KEEPER_TASK_MONITOR_H
#define RANKUP_KEEPER_TASK_MONITOR_H

#include <jansson.h>
#include <stdbool.h>

#include "keeper/loop.h"

/* All must end, so it is enough to watch one living process at a time. */
struct task_monitor {
    bool any_alive;
    const json_t *processes; /* borrowed: [pid, born] for each */
    size_t watched;
    int fd; /* readable when the watched one ends; -1 where the kernel has no pidfd */
    struct trigger trigger;
};

void task_monitor_open(struct task_monitor *monitor, const json_t *processes);
void task_monitor_close(struct task_monitor *monitor);

#endif
