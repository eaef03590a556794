#include "cmd/ranks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "proto/watch.h"
#include "util/file.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/number.h"

enum {
    KILL_INTERVAL = SECOND / 10,
    /* Watchers keep the grace themselves, and then wait for whoever reads their output. */
    WATCHER_TIMEOUT = 15 * MINUTE,
};

int ranks_open(struct ranks *ranks, int size, bool watched, const struct options *options,
               const struct inherited *inherited, struct error *err)
{
    *ranks = (struct ranks){.inherited = inherited,
                            .watched = watched,
                            .size = size,
                            .signal_relay = SIGNAL_RELAY_CLOSED,
                            .grace = options->grace,
                            .watcher_timeout =
                                WATCHER_TIMEOUT + watch_checkpoint_timeout(&options->watch),
                            .kill_at = NEVER};
    ranks->pids = allocate((size_t)size, sizeof(pid_t));
    return signal_relay_open(&ranks->signal_relay, inherited, err);
}

int ranks_start(struct ranks *ranks, int rank, const struct program *program, bool has_stdin,
                struct error *err)
{
    int input = has_stdin ? -1 : open("/dev/null", O_RDONLY | O_CLOEXEC);
    pid_t pid = !has_stdin && input < 0
                    ? fail(err, "cannot open /dev/null: %s", strerror(errno))
                    : child_start(program, (int[]){input, -1, -1}, ranks->inherited, err);

    fd_close(&input);
    if (pid < 0)
        return fail(err, "cannot start rank %d: %s", rank, err->text);
    ranks->interrupted = signal_relay_note_child(&ranks->signal_relay);
    ranks->pids[rank] = pid;
    ranks->running++;
    ranks->has_children = true;
    return 0;
}

static void signal_ranks(const struct ranks *ranks, int signal_number)
{
    /* As from a terminal, since a shell that gets INT waits for its child to die of it. */
    if (signal_number == SIGINT && !ranks->watched) {
        signal_relay_signal_descendants(&ranks->signal_relay, signal_number);
        return;
    }
    for (int rank = 0; rank < ranks->size; rank++) {
        if (ranks->pids[rank])
            signal_relay_pass_on(ranks->pids[rank], signal_number);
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

void ranks_end(struct ranks *ranks, int status, int signal_number, const char *reason)
{
    if (ranks->kill_at != NEVER)
        return;
    if (reason)
        log_message("%s%s", reason, ranks->running ? "; ending the job" : "");
    ranks->status = status;
    ranks->in_grace = signal_number != SIGKILL;
    ranks->kill_at = clock_now();
    if (ranks->in_grace)
        ranks->kill_at +=
            ranks->grace + (ranks->watched && ranks->running ? ranks->watcher_timeout : 0);
    if (signal_number)
        signal_ranks(ranks, signal_number);
}

static void note_exit(struct ranks *ranks, int rank, int wait_status)
{
    int code = child_exit_code(wait_status);
    bool as_asked = ranks->asked_by && code == 128 + ranks->asked_by;
    struct text reason = {0};

    ranks->pids[rank] = 0;
    ranks->running--;
    text_add(&reason, "rank %d ", ranks->first_rank + rank);
    child_describe_end(wait_status, &reason);
    /*
     * A watcher that exits has said why, and its peers follow by themselves. So do those of a rank
     * that exits during start-up, unless it had not met them yet.
     */
    bool explained = as_asked || (ranks->watched && WIFEXITED(wait_status));
    bool unmet = code == STATUS_FAILED || !explained;
    if (code)
        ranks_end(ranks, code, unmet ? SIGTERM : 0, explained ? NULL : text_view(&reason));
    text_free(&reason);
    if (ranks->running == 0) {
        ranks_end(ranks, 0, 0, NULL);
        /* A keeper may still have a verdict to give. */
        ranks->kill_at = earlier(ranks->kill_at, clock_now() + later(ranks->grace, SECOND));
        signal_relay_signal_descendants(&ranks->signal_relay, SIGTERM);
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
    bool again = ranks->asked_by != 0;

    if (number == SIGCHLD)
        reap(ranks, (pid_t)info->ssi_pid);
    if (!signal_relay_is_ending(&ranks->signal_relay, number))
        return;
    ranks->asked_by = again ? ranks->asked_by : number;
    if (ranks->watched)
        return;
    ranks_end(ranks, 128 + number, 0, NULL);
    if (again && number == SIGINT)
        ranks->kill_at = earlier(ranks->kill_at, clock_now());
}

static void forward_signals(struct ranks *ranks)
{
    struct signal_reach reach;

    /* The ranks share this process's group. */
    for (int number; (number = signal_relay_take_due(&ranks->signal_relay, &reach));) {
        if (!reach.in_group)
            signal_ranks(ranks, number);
    }
}

static int kill_the_rest(struct ranks *ranks, int64_t now, struct error *err)
{
    if (now - ranks->kill_at > SIGKILL_TIMEOUT)
        return fail_with(err, ranks->status ? ranks->status : STATUS_FAILED,
                         "some of the job's processes outlive SIGKILL; a file system or the GPU "
                         "driver may be stuck");
    if (ranks->running && ranks->in_grace)
        log_message("killing %d rank%s that did not end when asked (--grace %s)", ranks->running,
                    plural(ranks->running), format_duration(ranks->grace).text);
    ranks->in_grace = false;
    signal_relay_signal_descendants(&ranks->signal_relay, SIGKILL);
    return 0;
}

int ranks_wait(struct ranks *ranks, int fd, struct error *err)
{
    while (ranks->has_children) {
        struct pollfd fds[] = {{.fd = fd, .events = POLLIN},
                               {.fd = ranks->signal_relay.fd, .events = POLLIN}};
        struct signalfd_siginfo info;
        int64_t now = clock_now();
        if (now >= ranks->kill_at && kill_the_rest(ranks, now, err) < 0)
            return -1;
        int64_t wake = now >= ranks->kill_at ? now + KILL_INTERVAL : ranks->kill_at;
        if (poll_until(fds, COUNT_OF(fds),
                       earlier(wake, signal_relay_next_due(&ranks->signal_relay)), err) < 0)
            return -1;
        if (fds[0].revents)
            return 1;
        while (signal_relay_read(&ranks->signal_relay, &info))
            take_signal(ranks, &info);
        forward_signals(ranks);
    }
    return 0;
}

void ranks_close(struct ranks *ranks)
{
    if (ranks->has_children)
        signal_relay_signal_descendants(&ranks->signal_relay, SIGKILL);
    signal_relay_close(&ranks->signal_relay);
    free(ranks->pids);
    ranks->pids = NULL;
}
