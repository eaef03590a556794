#include "bootstrap/siblings.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proc/process.h"

static bool find_step_daemon(long task_pid, struct process *daemon)
{
    struct process task = {.parent = getpid()};

    /* In another PID namespace, the task's number would be some other process. */
    if (task_pid <= 0)
        return false;
    while (task.pid != task_pid) {
        if (task.parent <= 1 || !process_find(task.parent, &task))
            return false;
    }
    return process_find(task.parent, daemon) && strcmp(daemon->name, "slurmstepd") == 0;
}

bool siblings_in_batch_step(long own_task_pid)
{
    struct process daemon;

    return find_step_daemon(own_task_pid, &daemon) && process_title_has(daemon.pid, ".batch");
}

/* slurmstepd forks all of a node's tasks before it lets any of them run. */
bool siblings_find_alive(long own_task_pid, bool *alive, int count)
{
    struct process daemon;
    int process_count = 0;

    /* The daemon reaps at once, so with all its children there, /proc need not be read through. */
    if (!find_step_daemon(own_task_pid, &daemon) || process_count_children(daemon.pid) == count)
        return false;
    struct process *processes = process_list(&process_count);
    bool sure = processes != NULL;
    memset(alive, 0, (size_t)count * sizeof(*alive));
    for (int i = 0; sure && i < process_count; i++) {
        if (processes[i].parent != daemon.pid)
            continue;
        long local = process_env_number(processes[i].pid, "SLURM_LOCALID");
        sure = local >= 0 && local < count && !alive[local];
        if (sure)
            alive[local] = true;
    }
    free(processes);
    return sure;
}
