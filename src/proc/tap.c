#include "proc/tap.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proc/process.h"
#include "util/clock.h"
#include "util/file.h"

enum {
    SENDER_PATIENCE = SECOND / 4,
    WITNESS_PATIENCE = 5 * SECOND,
    PASSED_ON_MARK = 0x72616e6b,
    OPTIONS_MAX = 1 << 20,
};

/* So that `pkill -f` finds a witness when it finds the engine, and not with rankup alone. */
static void show_only(const char *command)
{
    char *name = program_invocation_name;
    uintptr_t distance = (uintptr_t)command - (uintptr_t)name;

    /* The arguments lie one after another, unless the plugin has handed the command over. */
    memset(name, ' ', distance < OPTIONS_MAX ? distance : strlen(name));
}

/* Runs after a bare clone of a process with threads: system calls only. */
static void serve_as_witness(int socket, pid_t parent)
{
    unsigned char number;

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
        prctl(PR_SET_NAME, "signal-witness") < 0 || fd_close_others(&socket, 1) < 0)
        return;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        (void)close(fd);
    while (read(socket, &number, 1) == 1) {
        bool pending = false;
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, number);
        while (sigtimedwait(&only, NULL, &(struct timespec){0}) > 0)
            pending = true;
        if (write(socket, &pending, 1) != 1)
            return;
    }
}

static int start_witness(struct tap *tap, int which, const char *command, struct error *err)
{
    pid_t parent = getpid();
    int pair[2] = {-1, -1};
    /* A child that ends without SIGCHLD is hidden from waitpid. */
    long pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0
                   ? -1
                   : syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);

    if (pid == 0) {
        show_only(command);
        serve_as_witness(pair[1], parent);
        _exit(0);
    }
    tap->witnesses[which].pid = pid > 0 ? (pid_t)pid : 0;
    tap->witnesses[which].socket = pair[0];
    int result = pid < 0 || (which == WITNESS_OUTSIDE && setpgid((pid_t)pid, 0) < 0)
                     ? fail(err, "cannot fork: %s; check ulimit -u", strerror(errno))
                     : 0;
    fd_close(&pair[1]);
    return result;
}

int tap_open(struct tap *tap, const struct inherited *inherited, struct error *err)
{
    /* Faults of this process's own, and the job control that must stop it with its children. */
    static const int left_alone[] = {SIGSEGV, SIGBUS,  SIGFPE,  SIGILL, SIGTRAP,
                                     SIGSYS,  SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t taken;

    *tap = TAP_CLOSED;
    for (int number = 0; number < NSIG; number++)
        tap->due[number] = NEVER;
    sigemptyset(&tap->early);
    inherited_list_ending(inherited, &tap->ending);
    sigfillset(&taken);
    for (size_t i = 0; i < COUNT_OF(left_alone); i++)
        sigdelset(&taken, left_alone[i]);
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || sigprocmask(SIG_BLOCK, &taken, NULL) < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        (tap->fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return fail(err, "cannot take over the signals: %s", strerror(errno));
    if (start_witness(tap, WITNESS_IN_GROUP, inherited->command, err) < 0)
        return -1;
    return start_witness(tap, WITNESS_OUTSIDE, inherited->command, err);
}

bool tap_note_child(struct tap *tap)
{
    bool ending = false;

    (void)sigpending(&tap->early);
    for (int number = 1; number < NSIG; number++) {
        if (tap->due[number] != NEVER)
            sigaddset(&tap->early, number);
        ending |= sigismember(&tap->early, number) == 1 && tap_is_ending(tap, number);
    }
    return ending;
}

bool tap_read(struct tap *tap, struct signalfd_siginfo *info)
{
    if (read(tap->fd, info, sizeof(*info)) != sizeof(*info))
        return false;
    int number = (int)info->ssi_signo;
    bool passed_on = info->ssi_code == SI_QUEUE && info->ssi_int == PASSED_ON_MARK;
    /* The last two tell of this process's own writes. */
    if (number != SIGCHLD && number != SIGCONT && number != SIGPIPE && number != SIGXFSZ)
        tap->due[number] =
            earlier(tap->due[number], clock_now() + (passed_on ? 0 : SENDER_PATIENCE));
    return true;
}

bool tap_is_ending(const struct tap *tap, int number)
{
    return sigismember(&tap->ending, number) == 1;
}

int64_t tap_next_due(const struct tap *tap)
{
    int64_t next = NEVER;

    for (int number = 1; number < NSIG; number++)
        next = earlier(next, tap->due[number]);
    return next;
}

/* Without a witness, a signal had better come twice than never. */
static bool has_seen(int *witness, int number)
{
    unsigned char byte = (unsigned char)number;
    struct error ignored;

    if (*witness >= 0 && send(*witness, &byte, 1, MSG_NOSIGNAL) == 1 &&
        poll_one(*witness, POLLIN, clock_now() + WITNESS_PATIENCE, &ignored) > 0 &&
        read(*witness, &byte, 1) == 1)
        return byte;
    fd_close(witness);
    return false;
}

int tap_take_due(struct tap *tap, pid_t child, bool *missed)
{
    for (int number = 1; number < NSIG; number++) {
        if (tap->due[number] > clock_now())
            continue;
        tap->due[number] = NEVER;
        /* Both are asked, since asking clears the signal. */
        bool in_group = has_seen(&tap->witnesses[WITNESS_IN_GROUP].socket, number);
        bool outside = has_seen(&tap->witnesses[WITNESS_OUTSIDE].socket, number);
        *missed = !(getpgid(child) == getpgrp() ? in_group : outside) ||
                  sigismember(&tap->early, number) == 1;
        sigdelset(&tap->early, number);
        return number;
    }
    return 0;
}

void tap_pass_on(pid_t child, int number)
{
    /* A child that is not yet reaped can always be signalled. */
    (void)sigqueue(child, number, (union sigval){.sival_int = PASSED_ON_MARK});
}

void tap_signal_descendants(const struct tap *tap, int number)
{
    struct error ignored;
    int count = 0;
    struct process *all = process_list_descendants(&count, &ignored);

    for (int i = 0; all && i < count; i++) {
        if (all[i].pid != tap->witnesses[WITNESS_IN_GROUP].pid &&
            all[i].pid != tap->witnesses[WITNESS_OUTSIDE].pid)
            (void)kill(all[i].pid, number);
    }
    free(all);
}

void tap_close(struct tap *tap)
{
    for (int which = 0; which < WITNESSES; which++) {
        pid_t pid = tap->witnesses[which].pid;
        if (pid > 0 && kill(pid, SIGKILL) == 0)
            (void)waitpid(pid, NULL, __WALL);
        fd_close(&tap->witnesses[which].socket);
    }
    fd_close(&tap->fd);
    *tap = TAP_CLOSED;
}
