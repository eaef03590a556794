#include "watch/ranks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/number.h"
#include "util/process.h"
#include "util/say.h"
#include "util/text.h"

enum { KILL_INTERVAL = SECOND / 10, KILL_PATIENCE = 10 * SECOND };

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

int ranks_open(struct ranks *ranks, int size, int64_t grace, const struct inherited *inherited,
               struct error *err)
{
    sigset_t taken;

    *ranks = (struct ranks){
        .inherited = inherited, .size = size, .signals = -1, .grace = grace, .kill_at = NEVER};
    if (!(ranks->pids = allocated(calloc((size_t)size, sizeof(pid_t)), err)))
        return -1;
    sigemptyset(&taken);
    sigaddset(&taken, SIGCHLD);
    sigaddset(&taken, SIGUSR1);
    sigaddset(&taken, SIGUSR2);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
        if (inherited_signal_is_fatal(inherited, ending_signals[i]))
            sigaddset(&taken, ending_signals[i]);
    }
    /* As a subreaper, this process stays the ancestor of whatever the ranks leave behind. */
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
        sigprocmask(SIG_BLOCK, &taken, NULL) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        (ranks->signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return fail(err, "cannot take over the signals: %s", strerror(errno));
    return 0;
}

/* Runs between fork and exec in a process with threads: async-signal-safe calls only. */
static void become_rank(const struct ranks *ranks, int rank, pid_t parent, const char *path,
                        char *const *argv, char *const *env)
{
    static const char failure[] = "rankup: a rank cannot execute rankup itself\n";
    int input = rank ? open("/dev/null", O_RDONLY | O_CLOEXEC) : STDIN_FILENO;

    if (input >= 0 && dup2(input, STDIN_FILENO) >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
        getppid() == parent && inherited_restore(ranks->inherited) == 0)
        execve(path, argv, env);
    (void)!write(STDERR_FILENO, failure, sizeof(failure) - 1);
}

int ranks_start(struct ranks *ranks, int rank, const char *path, char *const *argv,
                char *const *env, struct error *err)
{
    pid_t parent = getpid();
    pid_t pid = fork();

    if (pid < 0)
        return fail(err, "cannot start rank %d: %s; lower -n, or raise ulimit -u", rank,
                    strerror(errno));
    if (pid == 0) {
        become_rank(ranks, rank, parent, path, argv, env);
        _exit(STATUS_FAILED);
    }
    ranks->pids[rank] = pid;
    ranks->running++;
    ranks->has_children = true;
    return 0;
}

static void signal_ranks(const struct ranks *ranks, int signal_number)
{
    for (int rank = 0; rank < ranks->size; rank++) {
        /* A child that is not yet reaped can always be signalled. */
        if (ranks->pids[rank])
            (void)kill(ranks->pids[rank], signal_number);
    }
}

static bool is_rank(const struct ranks *ranks, pid_t pid, int *rank)
{
    for (*rank = 0; *rank < ranks->size; ++*rank) {
        if (ranks->pids[*rank] == pid)
            return true;
    }
    return false;
}

static void signal_descendants(const struct ranks *ranks, int signal_number)
{
    struct error ignored;
    int count = 0;
    struct process *all = process_list(&count, &ignored);

    if (!all) {
        signal_ranks(ranks, signal_number);
        return;
    }
    /* Moves the descendants to the front, one generation after another. */
    for (int parent = -1, found = 0; parent < found; parent++) {
        pid_t parent_pid = parent < 0 ? getpid() : all[parent].pid;
        for (int i = found; i < count; i++) {
            struct process child = all[i];
            if (child.parent != parent_pid)
                continue;
            all[i] = all[found];
            all[found++] = child;
            (void)kill(child.pid, signal_number);
        }
    }
    free(all);
}

void ranks_end(struct ranks *ranks, int status, int signal_number, const char *reason)
{
    if (ranks->kill_at != NEVER)
        return;
    if (reason)
        say("%s%s", reason, ranks->running ? "; ending the job" : "");
    ranks->status = status;
    ranks->in_grace = signal_number != SIGKILL;
    ranks->kill_at = clock_now() + (ranks->in_grace ? ranks->grace : 0);
    /* The ranks alone, so that a checkpoint on the way out still has its loader workers. */
    if (signal_number && signal_number != SIGINT)
        signal_ranks(ranks, signal_number);
    /* But as from a terminal, since a shell that gets INT waits for its child to die of it. */
    if (signal_number == SIGINT)
        signal_descendants(ranks, signal_number);
}

static void note_exit(struct ranks *ranks, int rank, int wait_status)
{
    char reason[128];

    ranks->pids[rank] = 0;
    ranks->running--;
    if (WIFSIGNALED(wait_status)) {
        (void)format_into(reason, sizeof(reason), "rank %d was killed by signal %d (%s)", rank,
                          WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
        ranks_end(ranks, 128 + WTERMSIG(wait_status), SIGTERM, reason);
    } else if (WEXITSTATUS(wait_status)) {
        (void)format_into(reason, sizeof(reason), "rank %d exited with status %d", rank,
                          WEXITSTATUS(wait_status));
        ranks_end(ranks, WEXITSTATUS(wait_status), SIGTERM, reason);
    }
    if (ranks->running == 0) {
        ranks_end(ranks, 0, 0, NULL);
        signal_descendants(ranks, SIGTERM);
    }
}

/* SIGCHLD names the first child that ended, while waitpid(-1) would give the oldest. */
static void reap(struct ranks *ranks, pid_t first)
{
    for (pid_t wanted = first ? first : -1;; wanted = -1) {
        int wait_status, rank;
        pid_t pid = waitpid(wanted, &wait_status, WNOHANG);
        if (pid > 0 && is_rank(ranks, pid, &rank))
            note_exit(ranks, rank, wait_status);
        if (pid <= 0 && wanted < 0) {
            ranks->has_children = pid == 0;
            return;
        }
    }
}

static void take_signal(struct ranks *ranks, const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    /* The terminal signals the whole process group, so the ranks have that one already. */
    int pass_on = info->ssi_code == SI_KERNEL && number != SIGHUP ? 0 : number;

    if (number == SIGCHLD) {
        reap(ranks, (pid_t)info->ssi_pid);
    } else if (number == SIGUSR1 || number == SIGUSR2) {
        signal_ranks(ranks, number);
    } else if (ranks->kill_at == NEVER) {
        ranks->ended_by = number;
        ranks_end(ranks, 128 + number, pass_on, NULL);
    } else if (number == SIGINT) {
        ranks->kill_at = earlier(ranks->kill_at, clock_now());
    }
}

int ranks_wait(struct ranks *ranks, int fd, struct error *err)
{
    while (ranks->has_children) {
        struct pollfd fds[] = {{.fd = fd, .events = POLLIN},
                               {.fd = ranks->signals, .events = POLLIN}};
        struct signalfd_siginfo info;
        int64_t now = clock_now();
        if (now >= ranks->kill_at) {
            if (now - ranks->kill_at > KILL_PATIENCE)
                return fail_with(err, ranks->status ? ranks->status : STATUS_FAILED,
                                 "some of the job's processes outlive SIGKILL; a file system or "
                                 "the GPU driver may be stuck");
            if (ranks->running && ranks->in_grace)
                say("killing %d rank%s that did not end when asked (--grace %s)", ranks->running,
                    plural(ranks->running), format_duration(ranks->grace).text);
            ranks->in_grace = false;
            signal_descendants(ranks, SIGKILL);
        }
        int64_t wake = now >= ranks->kill_at ? now + KILL_INTERVAL : ranks->kill_at;
        if (poll_until(fds, COUNT_OF(fds), wake, err) < 0)
            return -1;
        if (fds[0].revents)
            return 1;
        while (read(ranks->signals, &info, sizeof(info)) == sizeof(info))
            take_signal(ranks, &info);
    }
    return 0;
}

void ranks_close(struct ranks *ranks)
{
    if (ranks->has_children)
        signal_descendants(ranks, SIGKILL);
    fd_close(&ranks->signals);
    free(ranks->pids);
    ranks->pids = NULL;
}
