#include "proc/task.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"

enum { OUTPUT_MAX = 1 << 20, UNREAPED_MAX = 64 };

int task_start(struct task *task, int (*run)(void *argument, int output_fd), void *argument,
               struct error *err)
{
    pid_t parent = getpid();
    int ends[2] = {-1, -1};

    task_cancel(task);
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0) {
        (void)fd_close_others(&ends[1], 1);
        _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent ? run(argument, ends[1])
                                                                           : STATUS_FAILED);
    }
    if (pid < 0) {
        error_set(err, STATUS_FAILED, "cannot fork: %s; check ulimit -n and -u", strerror(errno));
        fd_close(&ends[0]);
    }
    fd_close(&ends[1]);
    *task = (struct task){.pid = pid < 0 ? 0 : pid, .fd = ends[0]};
    return pid < 0 ? -1 : 0;
}

bool task_await(struct task *task, int64_t deadline)
{
    struct error ignored;
    char block[4096];

    while (task->fd >= 0 && poll_one(task->fd, POLLIN, deadline, &ignored) > 0) {
        ssize_t got = read(task->fd, block, sizeof(block));
        if (got > 0)
            text_add_bytes(&task->output, block, (size_t)got);
        if (task->output.length >= OUTPUT_MAX)
            (void)kill(task->pid, SIGKILL);
        if (got <= 0 || task->output.length >= OUTPUT_MAX)
            fd_close(&task->fd);
    }
    return task->fd < 0;
}

bool task_read(struct task *task)
{
    return task_await(task, 0);
}

int task_finish(struct task *task)
{
    int status = -1;

    if (task->pid > 0 && waitpid(task->pid, &status, 0) < 0)
        status = -1;
    task->pid = 0;
    return status;
}

void task_cancel(struct task *task)
{
    /* A child that is stuck in a file system is reaped at a later call, or by init. */
    static _Thread_local pid_t unreaped[UNREAPED_MAX];

    if (task->pid > 0)
        (void)kill(task->pid, SIGKILL);
    for (pid_t *slot = unreaped; slot < unreaped + UNREAPED_MAX; slot++) {
        if (*slot && waitpid(*slot, NULL, WNOHANG) != 0)
            *slot = 0;
        if (!*slot) {
            *slot = task->pid;
            task->pid = 0;
        }
    }
    fd_close(&task->fd);
    text_free(&task->output);
    *task = TASK_NONE;
}
