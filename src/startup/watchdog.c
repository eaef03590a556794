#include "startup/watchdog.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "util/thread.h"

enum {
    /* A rank that its keeper knows would pass for lost, unless its watcher reports the signal. */
    WATCHER_DELAY = 3 * SECOND,
    /* A call that began just before the deadline gets this long. */
    CALL_TIMEOUT = SECOND,
    /* The steps' own waits end long before this. */
    LAST_RESORT = 30 * SECOND,
};

struct work {
    struct thread thread;
    int (*steps)(struct error *);
    int result;
    struct error err;
};

int watchdog_hold_signals(const struct start *start, struct error *err)
{
    const struct options *options = start->options;
    sigset_t ending, held;
    int fd = -1;

    inherited_list_ending(start->inherited, &ending);
    held = ending;
    /* A warning that comes during start-up waits for the watcher. */
    for (int number = 1; number < NSIG && options_watch(options); number++) {
        if (watch_is_warning(&options->watch, number))
            sigaddset(&held, number);
    }
    if (sigprocmask(SIG_BLOCK, &held, NULL) < 0 || (fd = signalfd(-1, &ending, SFD_CLOEXEC)) < 0)
        return fail(err, "cannot hold back signals: %s", strerror(errno));
    return fd;
}

static void run_steps(void *argument)
{
    struct work *work = argument;

    work->result = work->steps(&work->err);
}

/* Speaks for a thread that is stuck in a call. */
static int check_blocked_call(struct start *start, struct error *err)
{
    struct deadline *deadline = &start->deadline;
    const char *awaited = deadline->blocked_on;
    int64_t now = clock_now();

    if (awaited && now - deadline->blocked_since >= CALL_TIMEOUT) {
        if (now >= deadline->deadline)
            return deadline_give_up(deadline, awaited, deadline->advice, err);
        if (deadline_notice_due(deadline) && start_speaks_first(start, "notice"))
            deadline_notice(deadline, awaited);
    }
    if (now >= deadline->deadline + LAST_RESORT)
        return deadline_give_up(deadline, "a library call to return", "tell the admin", err);
    return 0;
}

int watchdog_run(struct start *start, int (*steps)(struct error *), int signals,
                 atomic_bool *is_watched, struct error *err)
{
    static struct work work;

    work = (struct work){.steps = steps};
    if (thread_start(&work.thread, run_steps, &work, err) < 0)
        return -1;
    struct pollfd fds[] = {{.fd = work.thread.done, .events = POLLIN},
                           {.fd = signals, .events = POLLIN}};
    while (!fds[0].revents && !fds[1].revents) {
        if (check_blocked_call(start, err) < 0 ||
            poll_until(fds, COUNT_OF(fds), clock_now() + CALL_TIMEOUT / 4, err) < 0)
            return -1;
    }
    int number = inherited_pending_end(start->inherited);
    int64_t delay = number == SIGTERM ? TERM_DELAY : 0;
    if (number && poll_one(work.thread.done, POLLIN, clock_now() + delay, err) <= 0 &&
        (!atomic_exchange(is_watched, true) ||
         poll_one(work.thread.done, POLLIN, clock_now() + WATCHER_DELAY, err) <= 0))
        return number;
    thread_finish(&work.thread);
    /* The signal stays pending for the watcher. */
    if (work.result == 0)
        return *is_watched ? 0 : number;
    if (number && number != SIGTERM)
        return number;
    return fail_with(err, work.err.status, "%s%s", number ? "told to end by SIGTERM, and " : "",
                     work.err.text);
}
