#include "startup/watchdog.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "net/local.h"
#include "util/log.h"
#include "util/thread.h"

enum {
    /* srun -K sends TERM as soon as a task dies. This leaves the time to name that task. */
    TERM_DELAY = 400,
    /* Once enlisted, a rank would pass for lost unless its watcher tells of the signal. */
    WATCHER_DELAY = 3 * SECOND,
    /* A call that began just before the deadline gets this long. */
    CALL_TIMEOUT = SECOND,
    /* The steps' own waits end long before this. */
    LAST_RESORT = 30 * SECOND,
    ABORT_TIMEOUT = 3 * SECOND,
    /* Without an abort, the first exit makes srun -K end the others, perhaps before they speak. */
    EXIT_DELAY = SECOND,
};

struct work {
    struct thread thread;
    struct start *start;
    int (*steps)(struct start *, struct error *);
    int result;
    struct error err;
};

int watchdog_hold_signals(const struct inherited *inherited, struct error *err)
{
    sigset_t held;
    int fd = -1;

    inherited_list_ending(inherited, &held);
    if (sigprocmask(SIG_BLOCK, &held, NULL) < 0 || (fd = signalfd(-1, &held, SFD_CLOEXEC)) < 0)
        return fail(err, "cannot hold back signals: %s", strerror(errno));
    return fd;
}

/* Whether no other rank of this node has spoken on the topic. */
static bool first_to_speak(const struct launch *launch, const char *topic)
{
    char name[JOB_NAME_MAX + HOST_MAX + 32];
    struct error ignored;

    (void)format_into(name, sizeof(name), "%s %s %s", topic, launch->name, launch->host);
    /* A person who has typed the command may not see the other tasks' output. */
    if (launch->unheard || !launch->may_abort)
        return !launch->unheard;
    /* The claim is held until the process ends or execs. */
    return launch->tasks == 1 || local_claim(name, &ignored) >= 0 || errno != EADDRINUSE;
}

static void run_steps(void *argument)
{
    struct work *work = argument;

    work->result = work->steps(work->start, &work->err);
}

/* Speaks for a thread that is stuck in a call. */
static int mind_blocked_call(struct start *start, struct error *err)
{
    struct deadline *deadline = &start->deadline;
    const char *awaited = deadline->blocked_on;
    int64_t now = clock_now();

    if (awaited && now - deadline->blocked_since >= CALL_TIMEOUT) {
        if (now >= deadline->deadline)
            return deadline_give_up(deadline, awaited, deadline->advice, err);
        if (deadline_notice_due(deadline) && first_to_speak(start->launch, "notice"))
            deadline_notice(deadline, awaited);
    }
    if (now >= deadline->deadline + LAST_RESORT)
        return deadline_give_up(deadline, "a library call to return", "tell the admin", err);
    return 0;
}

int watchdog_run(struct start *start, int (*steps)(struct start *, struct error *), int signals,
                 struct error *err)
{
    static struct work work;

    work = (struct work){.start = start, .steps = steps};
    if (thread_start(&work.thread, run_steps, &work, err) < 0)
        return -1;
    struct pollfd fds[] = {{.fd = work.thread.done, .events = POLLIN},
                           {.fd = signals, .events = POLLIN}};
    while (!fds[0].revents && !fds[1].revents) {
        if (mind_blocked_call(start, err) < 0 ||
            poll_until(fds, COUNT_OF(fds), clock_now() + CALL_TIMEOUT / 4, err) < 0)
            return -1;
    }
    int number = inherited_pending_end(start->inherited);
    int64_t delay = start->is_connected ? WATCHER_DELAY : number == SIGTERM ? TERM_DELAY : 0;
    if (number && poll_one(work.thread.done, POLLIN, clock_now() + delay, err) <= 0)
        return number;
    thread_finish(&work.thread);
    /* The signal stays pending for the watcher. */
    if (work.result == 0)
        return start->is_connected ? 0 : number;
    if (number && number != SIGTERM)
        return number;
    return fail_with(err, work.err.status, "%s%s", number ? "told to end by SIGTERM, and " : "",
                     work.err.text);
}

static void abort_job(void *argument)
{
    struct work *work = argument;

    job_abort(&work->start->job, work->result);
}

static void leave_job(void *argument)
{
    struct work *work = argument;

    (void)job_leave(&work->start->job, &work->err);
}

static void speak(const struct start *start, const struct error *reason)
{
    log_message("%s", reason->text);
    watched_report_failure(start, start->misused ? "usage" : "startup", reason);
}

void watchdog_end_job(struct start *start, const struct error *reason)
{
    static struct work work;
    bool alone = start->launch->tasks == 1 || !start->launch->may_abort;
    struct error ignored;

    if (!start->job.was_joined) {
        watchdog_refuse(start, reason, false);
        return;
    }
    work = (struct work){.start = start, .result = reason->status};
    if (first_to_speak(start->launch, "failure"))
        speak(start, reason);
    else
        sleep_until(clock_now() + ABORT_TIMEOUT);
    /* No rank that is heard has ended the job, so --report is all that can tell why. */
    if (start->launch->unheard)
        speak(start, reason);
    /* A lone task's status is the step's anyway, and an abort would only add Slurm's noise. */
    int64_t until = clock_now() + ABORT_TIMEOUT;
    if (thread_start(&work.thread, alone ? leave_job : abort_job, &work, &ignored) == 0 && alone)
        (void)poll_one(work.thread.done, POLLIN, until, &ignored);
    else
        sleep_until(until);
}

void watchdog_refuse(const struct start *start, const struct error *reason, bool shared)
{
    const struct launch *launch = start->launch;

    if (!(shared && launch->echoed) && first_to_speak(launch, "failure"))
        speak(start, reason);
    if (launch->tasks != 1)
        sleep_until(clock_now() + EXIT_DELAY);
}

void watchdog_warn_unbound(const struct start *start, const struct error *reason)
{
    if (start->options->verbosity == VERBOSITY_SILENT || !first_to_speak(start->launch, "unbound"))
        return;
    log_message("warning: running unbound: %s", reason->text);
    /* The claim ends with exec, and the node's other ranks are about to fail in the same way. */
    if (start->launch->tasks != 1)
        sleep_until(clock_now() + TERM_DELAY);
}
