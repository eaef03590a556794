#include "proc/signal_relay.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/memory.h"

enum {
    SENDER_TIMEOUT = SECOND / 4,
    PROBE_TIMEOUT = 5 * SECOND,
    PASSED_ON_MARK = 0x72616e6b,
    OPTIONS_MAX = 1 << 20,
};

/* So that `pkill -f` finds a probe when it finds the engine, and not with rankup alone. */
static void show_only(const char *command)
{
    char *name = program_invocation_name;
    uintptr_t distance = (uintptr_t)command - (uintptr_t)name;

    /* The arguments lie one after another, unless the plugin has handed the command over. */
    memset(name, ' ', distance < OPTIONS_MAX ? distance : strlen(name));
}

/* Runs after a bare clone of a process with threads: system calls only. */
static void serve_as_probe(int socket, pid_t parent)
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

static int start_probe(struct signal_relay *relay, int which, const char *command,
                       struct error *err)
{
    pid_t parent = getpid();
    int pair[2] = {-1, -1};
    /* A child that ends without SIGCHLD is hidden from waitpid. */
    long pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0
                   ? -1
                   : syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);

    if (pid == 0) {
        show_only(command);
        serve_as_probe(pair[1], parent);
        _exit(0);
    }
    relay->probes[which].pid = pid > 0 ? (pid_t)pid : 0;
    relay->probes[which].socket = pair[0];
    int result = pid < 0 || (which == SIGNAL_PROBE_OUTSIDE && setpgid((pid_t)pid, 0) < 0)
                     ? fail(err, "cannot fork: %s; check ulimit -u", strerror(errno))
                     : 0;
    fd_close(&pair[1]);
    return result;
}

int signal_relay_open(struct signal_relay *relay, const struct inherited *inherited,
                      struct error *err)
{
    /* Faults of this process's own, and the job control that must stop it with its children. */
    static const int left_alone[] = {SIGSEGV, SIGBUS,  SIGFPE,  SIGILL, SIGTRAP,
                                     SIGSYS,  SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t taken;

    *relay = SIGNAL_RELAY_CLOSED;
    for (int number = 0; number < NSIG; number++)
        relay->due[number] = NEVER;
    sigemptyset(&relay->early);
    inherited_list_ending(inherited, &relay->ending);
    sigfillset(&taken);
    for (size_t i = 0; i < COUNT_OF(left_alone); i++)
        sigdelset(&taken, left_alone[i]);
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || sigprocmask(SIG_BLOCK, &taken, NULL) < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        (relay->fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return fail(err, "cannot take over the signals: %s", strerror(errno));
    if (start_probe(relay, SIGNAL_PROBE_IN_GROUP, inherited->command, err) < 0)
        return -1;
    return start_probe(relay, SIGNAL_PROBE_OUTSIDE, inherited->command, err);
}

bool signal_relay_note_child(struct signal_relay *relay)
{
    bool ending = false;

    (void)sigpending(&relay->early);
    for (int number = 1; number < NSIG; number++) {
        if (relay->due[number] != NEVER)
            sigaddset(&relay->early, number);
        ending |= sigismember(&relay->early, number) == 1 && signal_relay_is_ending(relay, number);
    }
    return ending;
}

bool signal_relay_read(struct signal_relay *relay, struct signalfd_siginfo *info)
{
    if (read(relay->fd, info, sizeof(*info)) != sizeof(*info))
        return false;
    int number = (int)info->ssi_signo;
    bool passed_on = info->ssi_code == SI_QUEUE && info->ssi_int == PASSED_ON_MARK;
    /* The last two tell of this process's own writes. */
    if (number != SIGCHLD && number != SIGCONT && number != SIGPIPE && number != SIGXFSZ)
        relay->due[number] =
            earlier(relay->due[number], clock_now() + (passed_on ? 0 : SENDER_TIMEOUT));
    return true;
}

bool signal_relay_is_ending(const struct signal_relay *relay, int number)
{
    return sigismember(&relay->ending, number) == 1;
}

int64_t signal_relay_next_due(const struct signal_relay *relay)
{
    int64_t next = NEVER;

    for (int number = 1; number < NSIG; number++)
        next = earlier(next, relay->due[number]);
    return next;
}

/* Without a probe, a signal had better come twice than never. */
static bool has_seen(int *probe, int number)
{
    unsigned char byte = (unsigned char)number;
    struct error ignored;

    if (*probe >= 0 && send(*probe, &byte, 1, MSG_NOSIGNAL) == 1 &&
        poll_one(*probe, POLLIN, clock_now() + PROBE_TIMEOUT, &ignored) > 0 &&
        read(*probe, &byte, 1) == 1)
        return byte;
    fd_close(probe);
    return false;
}

bool signal_reach_includes(struct signal_reach reach, pid_t pid)
{
    return getpgid(pid) == getpgrp() ? reach.in_group : reach.outside;
}

int signal_relay_take_due(struct signal_relay *relay, struct signal_reach *reach)
{
    for (int number = 1; number < NSIG; number++) {
        if (relay->due[number] > clock_now())
            continue;
        relay->due[number] = NEVER;
        /* Both are asked, since asking clears the signal. */
        bool in_group = has_seen(&relay->probes[SIGNAL_PROBE_IN_GROUP].socket, number);
        bool outside = has_seen(&relay->probes[SIGNAL_PROBE_OUTSIDE].socket, number);
        bool is_early = sigismember(&relay->early, number) == 1;
        *reach = (struct signal_reach){in_group && !is_early, outside && !is_early};
        sigdelset(&relay->early, number);
        return number;
    }
    return 0;
}

void signal_relay_pass_on(pid_t child, int number)
{
    /* A child that is not yet reaped can always be signalled. */
    (void)sigqueue(child, number, (union sigval){.sival_int = PASSED_ON_MARK});
}

struct process *signal_relay_list_descendants(const struct signal_relay *relay, int *count)
{
    int total = 0, left_out_count = 1;
    struct process *all = process_list_descendants(&total);
    pid_t *left_out = allocate((size_t)total + 1, sizeof(*left_out));

    left_out[0] = relay->left_out;
    *count = 0;
    for (int i = 0; i < total; i++) {
        bool is_left_out = false;
        for (int k = 0; k < left_out_count; k++)
            is_left_out |= all[i].pid == left_out[k] || all[i].parent == left_out[k];
        if (is_left_out)
            left_out[left_out_count++] = all[i].pid;
        else if (all[i].pid != relay->probes[SIGNAL_PROBE_IN_GROUP].pid &&
                 all[i].pid != relay->probes[SIGNAL_PROBE_OUTSIDE].pid)
            all[(*count)++] = all[i];
    }
    free(left_out);
    return all;
}

bool signal_relay_has_descendants(const struct signal_relay *relay)
{
    int count = 0;

    free(signal_relay_list_descendants(relay, &count));
    return count || process_count_children(getpid()) > SIGNAL_PROBES + (relay->left_out > 0);
}

void signal_relay_signal_descendants(const struct signal_relay *relay, int number)
{
    int count = 0;
    struct process *all = signal_relay_list_descendants(relay, &count);

    for (int i = 0; i < count; i++)
        (void)kill(all[i].pid, number);
    free(all);
}

void signal_relay_close(struct signal_relay *relay)
{
    for (int which = 0; which < SIGNAL_PROBES; which++) {
        pid_t pid = relay->probes[which].pid;
        if (pid > 0 && kill(pid, SIGKILL) == 0)
            (void)waitpid(pid, NULL, __WALL);
        fd_close(&relay->probes[which].socket);
    }
    fd_close(&relay->fd);
    *relay = SIGNAL_RELAY_CLOSED;
}
