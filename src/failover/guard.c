#include "failover/guard.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "failover/slurm_job.h"
#include "keeper/slurm.h"
#include "proc/task.h"
#include "proto/failover.h"
#include "report/report_file.h"
#include "util/clock.h"
#include "util/memory.h"

enum {
    CONNECT_TIMEOUT = 32 * SECOND,
    PING_INTERVAL = SECOND / 2,
    /* For the supervisor to start another guard, if it is this one's node that is cut off. */
    SUCCESSOR_TIME_MIN = 5 * SECOND,
    REPORT_TIMEOUT = 5 * SECOND,
    SLURM_TIMEOUT = HOUR,
};

struct guard {
    const char *batch_host;
    const struct strlist *env;
    struct channel link;
    int signals;
    int64_t link_timeout, heard_at;
    char *report, *run_id;
    bool is_dismissed;
};

static int read_messages(struct guard *guard, struct error *err)
{
    struct failover_message message;
    json_t *json;
    int got;

    while ((got = channel_read(&guard->link, &json, err)) > 0) {
        bool is_sound = failover_parse(json, &message, err) == 0;
        guard->heard_at = clock_now();
        guard->is_dismissed |= is_sound && message.type == FAILOVER_DISMISS;
        if (is_sound && message.type == FAILOVER_BRIEFING) {
            guard->link_timeout = message.link_timeout;
            replace_string(&guard->report, message.path);
            replace_string(&guard->run_id, message.text);
        }
        json_decref(json);
    }
    return got;
}

/* Returns when the guard is dismissed, or the supervisor is lost. */
static void watch_supervisor(struct guard *guard)
{
    struct signalfd_siginfo info;
    struct error lost;

    guard->heard_at = clock_now();
    for (int64_t ping_at = 0; clock_now() < guard->heard_at + guard->link_timeout;) {
        struct pollfd fds[] = {{.fd = guard->link.fd, .events = POLLIN},
                               {.fd = guard->signals, .events = POLLIN}};
        struct failover_message news = {.type = FAILOVER_PING};
        if (poll_until(fds, COUNT_OF(fds), ping_at, &lost) < 0 || read_messages(guard, &lost) < 0 ||
            guard->is_dismissed)
            return;
        if (read(guard->signals, &info, sizeof(info)) == sizeof(info))
            news = (struct failover_message){FAILOVER_SIGNAL, .number = (int)info.ssi_signo};
        else if (clock_now() < ping_at)
            continue;
        ping_at = clock_now() + PING_INTERVAL;
        if (channel_send(&guard->link, failover_pack(news), ping_at, &lost) < 0)
            return;
    }
}

static enum slurm_state ask_for_state(const struct guard *guard)
{
    struct text shown = {0};

    slurm_job_show(&shown);
    enum slurm_state state =
        slurm_parse_job(text_view(&shown), env_number(guard->env, "SLURM_RESTART_COUNT")).job;
    text_free(&shown);
    return state;
}

static int write_report(void *argument, int unused)
{
    const struct guard *guard = argument;
    struct error loss, err;

    (void)unused;
    error_set(&loss, STATUS_DEADLINE, "node %s was lost, and with it the batch script",
              guard->batch_host);
    const struct early_failure failure = {
        .ids = {env_get(guard->env, "SLURM_JOB_ID"), "batch", .run_id = guard->run_id},
        .reason = "node_lost",
        .host = guard->batch_host,
        .error = &loss};
    return report_early_failure(guard->report, &failure, &err) < 0;
}

/* Gives -1 if it has to be tried again. */
static int end_job_if_orphaned(struct guard *guard, struct error *err)
{
    struct task writer = TASK_NONE;
    int has_successor = slurm_job_has_later_guard(env_number(guard->env, "SLURM_STEP_ID"), err);

    (void)read_messages(guard, err);
    if (guard->is_dismissed || has_successor > 0)
        return 0;
    /* scontrol would bring even a cancelled job back. */
    enum slurm_state state = ask_for_state(guard);
    if (state == SLURM_ENDING)
        return 0;
    if (has_successor < 0 || state != SLURM_RUNNING)
        return fail_with(err, STATUS_DEADLINE, "Slurm does not answer");
    if (guard->report && task_start(&writer, write_report, guard, err) == 0)
        (void)task_await(&writer, clock_now() + REPORT_TIMEOUT);
    task_cancel(&writer);
    if (slurm_requeue_job(err) == 0)
        return 0;
    return err->status != STATUS_DEADLINE && ask_for_state(guard) == SLURM_RUNNING
               ? slurm_job_cancel(err)
               : -1;
}

static int see_to_job(struct guard *guard, struct error *err)
{
    int64_t deadline = clock_now() + SLURM_TIMEOUT;
    int result = 0;

    if (guard->is_dismissed || ask_for_state(guard) == SLURM_ENDING)
        return 0;
    do {
        sleep_until(clock_now() + later(guard->link_timeout / 2, SUCCESSOR_TIME_MIN));
        result = end_job_if_orphaned(guard, err);
    } while (result < 0 && clock_now() < deadline);
    return result;
}

int guard_run(const char *batch_host, const struct inherited *inherited, struct error *err)
{
    struct guard guard = {batch_host, &inherited->env, .link_timeout = MINUTE};
    struct failover_contact contact;
    sigset_t all;

    sigfillset(&all);
    if (sigprocmask(SIG_BLOCK, &all, NULL) < 0 || unsetenv(FAILOVER_VARIABLE) < 0 ||
        (guard.signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return fail(err, "cannot take over the signals: %s", strerror(errno));
    if (!batch_host || !failover_read_contact(guard.env, &contact))
        return fail(err, GUARD_OPTION " is for rankup-failover's own use");
    /* A supervisor that lives has ended this step long before a failure here could count. */
    if (failover_connect(&contact, ROLE_GUARD, clock_now() + CONNECT_TIMEOUT, &guard.link, err) ==
        0)
        watch_supervisor(&guard);
    int result = see_to_job(&guard, err);
    channel_close(&guard.link);
    free(guard.report);
    free(guard.run_id);
    return result;
}
