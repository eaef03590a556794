#include "proc/helper.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/file.h"

/* Runs after fork in a process with threads: async-signal-safe calls only. */
static void become_helper(int output, char *const *argv, char *const *env)
{
    sigset_t none;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    sigemptyset(&none);
    /* The second fork keeps even a stuck helper from being the engine's child. */
    if (fork() != 0)
        return;
    (void)alarm(HELPER_TIMEOUT / SECOND);
    /* The PMIx socket is not close-on-exec, and its server must see it close on time. */
    if (null >= 0 && dup2(null, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(null, STDERR_FILENO) >= 0 && fd_close_others(NULL, 0) == 0 &&
        signal(SIGALRM, SIG_DFL) != SIG_ERR && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execve("/proc/self/exe", argv, env);
}

int helper_start(const struct strlist *argv, const struct strlist *env)
{
    int ends[2] = {-1, -1};
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

    if (pid == 0) {
        become_helper(ends[1], argv->items, env->items);
        _exit(0);
    }
    /* That child only forks. */
    if (pid > 0)
        (void)waitpid(pid, NULL, 0);
    fd_close(&ends[1]);
    return ends[0];
}

bool helper_finish(int answer, char *line, size_t size, int64_t deadline)
{
    struct error ignored;
    bool ready = answer >= 0 && poll_one(answer, POLLIN, deadline, &ignored) > 0;
    ssize_t got = ready ? read(answer, line, size - 1) : 0;

    fd_close(&answer);
    line[got > 0 ? got : 0] = '\0';
    line[strcspn(line, "\n")] = '\0';
    return got > 0;
}
