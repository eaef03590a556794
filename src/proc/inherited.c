#include "proc/inherited.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/file.h"

/* What a process opens beside a socket for each rank. */
enum { OWN_FILES = 32 };

/* glibc takes over two signals with the first thread, and its sigaction refuses to touch them. */
static long kernel_sigaction(int signal_number, const void *action, void *previous)
{
    return syscall(SYS_rt_sigaction, signal_number, action, previous, (size_t)(NSIG / 8));
}

static void remember_fd(int fd, void *context)
{
    struct inherited *inherited = context;

    if (inherited->fd_count < INHERITED_FDS_MAX)
        inherited->fds[inherited->fd_count] = fd;
    inherited->fd_count++;
}

int inherited_capture(struct inherited *inherited, struct error *err)
{
    struct error ignored;

    (void)pthread_sigmask(SIG_SETMASK, NULL, &inherited->blocked);
    for (int number = 1; number < NSIG; number++) {
        if (kernel_sigaction(number, NULL, inherited->actions[number]) < 0)
            return fail(err, "cannot read the action of signal %d: %s", number, strerror(errno));
    }
    if (getrlimit(RLIMIT_NOFILE, &inherited->file_limit) < 0)
        return fail(err, "cannot read the limit on open files: %s", strerror(errno));
    /* Whoever needs many asks again. */
    (void)fd_raise_limit(0, &ignored);
    if (fd_for_each(remember_fd, inherited) < 0)
        return fail(err, "cannot list /proc/self/fd: %s; mount /proc", strerror(errno));
    if (inherited->fd_count > INHERITED_FDS_MAX)
        return fail(err, "started with %d open files, and the limit is %d; close some",
                    inherited->fd_count, INHERITED_FDS_MAX);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) != fd)
            return fail(err, "cannot open /dev/null: %s", strerror(errno));
    }
    strlist_add_all(&inherited->env, environ);
    return 0;
}

int inherited_check_files(const struct inherited *inherited, int ranks, struct error *err)
{
    return fd_raise_limit(inherited->fd_count + ranks + OWN_FILES, err);
}

int inherited_make_room(struct inherited *inherited, struct error *err)
{
    if (inherited->fd_count < FD_SETSIZE - INHERITED_ROOM)
        return 0;
    for (int i = 0; i < inherited->fd_count; i++) {
        int fd = inherited->fds[i];
        if (fd >= FD_SETSIZE || fd < FD_SETSIZE - INHERITED_ROOM)
            continue;
        int copy = fcntl(fd, F_DUPFD_CLOEXEC, FD_SETSIZE);
        if (copy < 0)
            return fail(err, "cannot move open file %d: %s; raise ulimit -Hn", fd, strerror(errno));
        inherited->moved[inherited->moved_count].fd = fd;
        inherited->moved[inherited->moved_count++].copy = copy;
        (void)close(fd);
    }
    return 0;
}

int inherited_plug_room(const struct inherited *inherited, struct error *err)
{
    for (int i = 0; i < inherited->moved_count; i++) {
        int fd = inherited->moved[i].fd;
        if (fcntl(fd, F_GETFD) < 0 && fcntl(inherited->moved[i].copy, F_DUPFD_CLOEXEC, fd) < 0)
            return fail(err, "cannot copy open file %d: %s", fd, strerror(errno));
    }
    return 0;
}

/* Whether the signal would have ended the process: it was neither blocked nor ignored. */
static bool is_fatal(const struct inherited *inherited, int signal_number)
{
    struct sigaction action;

    return !sigismember(&inherited->blocked, signal_number) &&
           sigaction(signal_number, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
}

void inherited_list_ending(const struct inherited *inherited, sigset_t *ending)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

    sigemptyset(ending);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (is_fatal(inherited, numbers[i]))
            sigaddset(ending, numbers[i]);
    }
}

int inherited_pending_end(const struct inherited *inherited)
{
    sigset_t ending, pending;

    inherited_list_ending(inherited, &ending);
    (void)sigpending(&pending);
    for (int number = 1; number < NSIG; number++) {
        if (sigismember(&ending, number) == 1 && sigismember(&pending, number) == 1)
            return number;
    }
    return 0;
}

static void close_at_exec_if_new(int fd, void *context)
{
    const struct inherited *inherited = context;

    for (int i = 0; i < inherited->fd_count; i++) {
        if (inherited->fds[i] == fd)
            return;
    }
    /* Fails only if another thread has just closed it. */
    (void)fcntl(fd, F_SETFD, FD_CLOEXEC);
}

int inherited_restore(const struct inherited *inherited)
{
    if (fd_for_each(close_at_exec_if_new, (void *)inherited) < 0)
        return -1;
    for (int i = 0; i < inherited->moved_count; i++) {
        if (dup2(inherited->moved[i].copy, inherited->moved[i].fd) < 0)
            return -1;
    }
    if (setrlimit(RLIMIT_NOFILE, &inherited->file_limit) < 0)
        return -1;
    for (int number = 1; number < NSIG; number++) {
        if (number != SIGKILL && number != SIGSTOP &&
            kernel_sigaction(number, inherited->actions[number], NULL) < 0)
            return -1;
    }
    return sigprocmask(SIG_SETMASK, &inherited->blocked, NULL);
}
