#include "keeper/lifeline.h"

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

void lifeline_open(struct lifeline *lifeline, const json_t *processes)
{
    *lifeline = (struct lifeline){.processes = processes, .fd = -1};
}

bool lifeline_holds(struct lifeline *lifeline)
{
    struct error ignored;

    if (lifeline->fd >= 0 && poll_one(lifeline->fd, POLLIN, 0, &ignored) == 0)
        return true;
    for (; lifeline->watched < json_array_size(lifeline->processes); lifeline->watched++) {
        const json_t *entry = json_array_get(lifeline->processes, lifeline->watched);
        pid_t pid = (pid_t)json_integer_value(json_array_get(entry, 0));
        struct process process;
        /* Opened before the check, so that it cannot belong to a later owner of the pid. */
        fd_close(&lifeline->fd);
        lifeline->fd = open_pidfd(pid);
        if (process_find(pid, &process) &&
            process.born == json_integer_value(json_array_get(entry, 1)))
            return true;
    }
    fd_close(&lifeline->fd);
    return false;
}

int64_t lifeline_next_look(const struct lifeline *lifeline)
{
    return lifeline->fd >= 0 ? NEVER : clock_now() + LOOK_INTERVAL;
}

void lifeline_close(struct lifeline *lifeline)
{
    fd_close(&lifeline->fd);
}
