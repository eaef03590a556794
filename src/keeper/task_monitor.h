/* Tells when the last of some processes, none of them a child, has ended. */
#ifndef RANKUP_KEEPER_TASK_MONITOR_H
#define RANKUP_KEEPER_TASK_MONITOR_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* All must end, so it is enough to watch one living process at a time. */
struct task_monitor {
    const json_t *processes; /* borrowed: [pid, born] for each */
    size_t watched;
    int fd; /* readable when the watched one ends; -1 where the kernel has no pidfd */
};

void task_monitor_open(struct task_monitor *task_monitor, const json_t *processes);
/* Whether any is still alive. Call it when fd is readable, and at task_monitor_next_look. */
bool task_monitor_any_alive(struct task_monitor *task_monitor);
int64_t task_monitor_next_look(const struct task_monitor *task_monitor);
void task_monitor_close(struct task_monitor *task_monitor);

#endif
