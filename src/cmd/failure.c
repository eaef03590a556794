#include "cmd/failure.h"

#include <stdlib.h>
#include <string.h>

#include "engine/placeholders.h"
#include "util/log.h"
#include "util/thread.h"

enum {
    REPORT_TIMEOUT = 3 * SECOND,
    ABORT_TIMEOUT = 3 * SECOND,
    /* Without an abort, the first exit makes srun -K end the others, perhaps before they speak. */
    EXIT_DELAY = SECOND,
};

struct report_work {
    struct thread thread;
    const struct start *start;
    const struct job_info *info;
    struct early_failure failure;
    struct error error;
};

static void write_report(void *argument)
{
    struct report_work *work = argument;
    const struct start *start = work->start;
    const struct job_ids ids = launch_job_ids(&start->inherited->env);
    /* As much as rank 0 would have known. */
    const struct rank_info early = {
        .world_size = start->launch->tasks,
        .job = {.ids = {ids.job, ids.step, ids.both, ids.array_job, ids.array_task},
                .master_addr = ""}};
    const char *begun = work->info->report;
    struct early_failure failure = work->failure;
    char *path = NULL;
    struct error err;

    failure.ids = begun ? work->info->ids : early.job.ids;
    if (!begun)
        failure.ids.run_id = NULL;
    if ((!begun &&
         placeholders_expand_one(&early, start->options->watch.report, &path, &err) < 0) ||
        report_early_failure(begun ? begun : path, &failure, &err) < 0) {
        /* The failure to report may be the very failure. */
        if (strcmp(err.text, work->error.text) != 0)
            log_message("warning: %s", err.text);
    }
    free(path);
}

void failure_report(const struct start *start, const struct job_info *info,
                    const struct early_failure *failure)
{
    /* On a thread, since the job must end even if the file system hangs. */
    static struct report_work work;
    struct error ignored;

    if (!start->options->watch.report || start->options->explain || start->options->place.bind_only)
        return;
    work = (struct report_work){
        .start = start, .info = info, .failure = *failure, .error = *failure->error};
    work.failure.error = &work.error;
    if (thread_start(&work.thread, write_report, &work, &ignored) == 0)
        (void)poll_one(work.thread.done, POLLIN, clock_now() + REPORT_TIMEOUT, &ignored);
}

static void announce(const struct start *start, const struct job_info *info,
                     const struct error *reason)
{
    const struct early_failure failure = {.reason = start->misused ? "usage" : "startup",
                                          .rank = start->launch->rank,
                                          .host = start->launch->host,
                                          .suspect_node = start->faulty_host,
                                          .error = reason};

    log_message("%s", reason->text);
    failure_report(start, info, &failure);
}

struct ending {
    struct thread thread;
    struct start *start;
    struct error reason;
    bool aborts;
};

static void abort_or_leave(void *argument)
{
    const struct ending *ending = argument;
    struct error ignored;

    if (ending->aborts)
        ending->start->backend->abort(&ending->reason);
    else
        (void)ending->start->backend->leave(&ending->start->deadline, &ignored);
}

void failure_end_job(struct start *start, const struct identity *identity,
                     const struct job_info *info, struct error *reason)
{
    static struct ending ending;
    const struct launch *launch = start->launch;
    const struct backend *backend = start->backend;
    struct error ignored;

    if (start->why_no_pmix.status && reason->status == STATUS_DEADLINE)
        error_set(
            reason, reason->status,
            "%s. All tasks must do without PMIx if one does, and this one could not use it: %s",
            reason->text, start->why_no_pmix.text);
    /* What the others have not come for is of less use than the mistake. */
    if (start->misused && backend->is_aborted)
        *reason = start->fault;
    if (!identity->can_abort) {
        failure_refuse(start, info, reason, false);
        return;
    }
    if (!(backend->is_aborted && backend->is_aborted()) && start_speaks_first(start, "failure"))
        announce(start, info, reason);
    else
        sleep_until(clock_now() + ABORT_TIMEOUT + (backend->is_aborted ? SECOND : 0));
    /* No rank that is heard has ended the job, so --report is all that can tell why. */
    if (launch->unheard)
        announce(start, info, reason);
    /* A lone task's status is the step's anyway, and an abort would only add Slurm's noise. */
    ending =
        (struct ending){.start = start,
                        .reason = *reason,
                        .aborts = backend->is_aborted || (launch->tasks != 1 && launch->may_abort)};
    int64_t until = clock_now() + ABORT_TIMEOUT;
    if (thread_start(&ending.thread, abort_or_leave, &ending, &ignored) == 0 &&
        (!ending.aborts || backend->is_aborted))
        (void)poll_one(ending.thread.done, POLLIN, until, &ignored);
    else
        sleep_until(until);
}

void failure_refuse(const struct start *start, const struct job_info *info,
                    const struct error *reason, bool shared)
{
    if (!(shared && start->launch->echoed) && start_speaks_first(start, "failure"))
        announce(start, info, reason);
    if (start->launch->tasks != 1)
        sleep_until(clock_now() + EXIT_DELAY);
}
