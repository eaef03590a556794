#include "proc/child.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/signals.h"

/* An execve that is still loading after this is left to end, or to fail, as any program would. */
enum { EXEC_TIMEOUT = SECOND };
enum { REAP_POLL = 2 };

/* Runs between fork and exec in a process with threads: async-signal-safe calls only. */
static void exec_program(const struct program *program, const int fds[3],
                         const struct inherited *inherited, pid_t parent)
{
    char *const no_variables[] = {NULL};

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
        inherited_restore(inherited) < 0)
        return;
    for (int fd = 0; fd < 3; fd++) {
        if (fds[fd] >= 0 && dup2(fds[fd], fd) < 0)
            return;
    }
    execve(program->path, program->argv, program->env ? program->env : no_variables);
}

pid_t child_start(const struct program *program, const int fds[3],
                  const struct inherited *inherited, struct error *err)
{
    pid_t parent = getpid();
    int ends[2] = {-1, -1}, cause = 0;
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

    if (pid == 0) {
        exec_program(program, fds, inherited, parent);
        cause = errno;
        (void)!write(ends[1], &cause, sizeof(cause));
        _exit(STATUS_CANNOT_RUN);
    }
    if (pid < 0)
        error_set(err, STATUS_FAILED, "cannot fork: %s; check ulimit -u", strerror(errno));
    fd_close(&ends[1]);
    if (pid > 0 && poll_one(ends[0], POLLIN, clock_now() + EXEC_TIMEOUT, err) > 0 &&
        read(ends[0], &cause, sizeof(cause)) > 0) {
        (void)waitpid(pid, NULL, 0);
        pid = child_explain_exec(program->path, cause, err);
    }
    fd_close(&ends[0]);
    return pid;
}

int child_explain_exec(const char *path, int cause, struct error *err)
{
    return fail_with(err, cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN,
                     "cannot run '%s': %s; check that it was built for this node", path,
                     strerror(cause));
}

void child_reap(pid_t child, int64_t deadline)
{
    while (waitpid(child, NULL, WNOHANG) == 0 && clock_now() < deadline)
        sleep_until(clock_now() + REAP_POLL);
}

int child_exit_code(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void child_describe_end(int wait_status, struct text *text)
{
    if (!WIFSIGNALED(wait_status))
        text_add(text, "exited with status %d", WEXITSTATUS(wait_status));
    else
        text_add(text, "was killed by signal %d (%s)", WTERMSIG(wait_status),
                 signal_name(WTERMSIG(wait_status)).text);
}

void child_describe_condition(pid_t engine, const struct process *all, int count, struct text *text)
{
    const struct process *worst = NULL;

    for (int i = 0; i < count; i++) {
        bool stopped = all[i].state == 'T' || all[i].state == 't';
        if ((stopped && (!worst || worst->state == 'D')) || (all[i].state == 'D' && !worst))
            worst = &all[i];
    }
    if (worst && worst->pid != engine)
        text_add(text, "has a process, %s (pid %d), that ", worst->name, (int)worst->pid);
    if (worst)
        text_add(text, "%s",
                 worst->state == 'D' ? "is in disk sleep, as on a hung file system or GPU driver"
                                     : "is stopped");
}
