#include "keeper/task_monitor.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "proc/process.h"
#include "util/clock.h"
#include "util/file.h"

enum { LOOK_INTERVAL = SECOND / 2 };

static int open_pidfd(pid_t pid)
{
#ifdef SYS_pidfd_open
    return (int)syscall(SYS_pidfd_open, pid, 0);
#else
    (void)pid;
    return -1;
#endif
}

void task_monitor_open(struct task_monitor *task_monitor, const json_t *processes)
{
    *task_monitor = (struct task_monitor){.processes = processes, .fd = -1};
}

bool task_monitor_any_alive(struct task_monitor *task_monitor)
{
    struct error ignored;

    if (task_monitor->fd >= 0 && poll_one(task_monitor->fd, POLLIN, 0, &ignored) == 0)
        return true;
    for (; task_monitor->watched < json_array_size(task_monitor->processes);
         task_monitor->watched++) {
        const json_t *entry = json_array_get(task_monitor->processes, task_monitor->watched);
        pid_t pid = (pid_t)json_integer_value(json_array_get(entry, 0));
        struct process process;
        /* Opened before the check, so that it cannot belong to a later owner of the pid. */
        fd_close(&task_monitor->fd);
        task_monitor->fd = open_pidfd(pid);
        if (process_find(pid, &process) &&
            process.born == json_integer_value(json_array_get(entry, 1)))
            return true;
    }
    fd_close(&task_monitor->fd);
    return false;
}

int64_t task_monitor_next_look(const struct task_monitor *task_monitor)
{
    return task_monitor->fd >= 0 ? NEVER : clock_now() + LOOK_INTERVAL;
}

void task_monitor_close(struct task_monitor *task_monitor)
{
    fd_close(&task_monitor->fd);
}
