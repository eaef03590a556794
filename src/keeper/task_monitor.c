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

static void find_one_alive(void *context)
{
    struct task_monitor *monitor = context;

    for (; monitor->watched < json_array_size(monitor->processes); monitor->watched++) {
        const json_t *entry = json_array_get(monitor->processes, monitor->watched);
        pid_t pid = (pid_t)json_integer_value(json_array_get(entry, 0));
        struct process process;
        task_monitor_close(monitor);
        /* Opened before the check, so that it cannot belong to a later owner of the pid. */
        monitor->fd = open_pidfd(pid);
        if (!process_find(pid, &process) ||
            process.born != json_integer_value(json_array_get(entry, 1)))
            continue;
        if (monitor->fd >= 0)
            trigger_on_input(&monitor->trigger, monitor->fd);
        else
            trigger_at(&monitor->trigger, clock_now() + LOOK_INTERVAL);
        return;
    }
    task_monitor_close(monitor);
    monitor->any_alive = false;
}

void task_monitor_open(struct task_monitor *monitor, const json_t *processes)
{
    *monitor = (struct task_monitor){.any_alive = true,
                                     .processes = processes,
                                     .fd = -1,
                                     .trigger = {.call = find_one_alive, .context = monitor}};
    find_one_alive(monitor);
}

void task_monitor_close(struct task_monitor *monitor)
{
    trigger_cancel(&monitor->trigger);
    fd_close(&monitor->fd);
}
