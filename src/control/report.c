#include "control/report.h"

#include <time.h>

#include "control/verdict.h"
#include "util/json.h"

enum { REPORT_VERSION = 1 };

static const char *const status_words[] = {
    [JOB_RUNNING] = "running",     [JOB_OK] = "ok",
    [JOB_FAILED] = "failed",       [JOB_HUNG] = "hung",
    [JOB_CANCELLED] = "cancelled", [JOB_REQUEUED] = "requeued",
};

static const char *const cause_words[CAUSES] = {
    [CAUSE_SIGNAL] = "signal",         [CAUSE_CANCELLATION] = "cancellation",
    [CAUSE_TIME_LIMIT] = "time_limit", [CAUSE_PREEMPTION] = "preemption",
    [CAUSE_REQUEUE] = "requeue",
};

json_t *report_of_time(int64_t wall)
{
    time_t seconds = (time_t)(wall / SECOND);
    char date[32];
    struct tm parts;

    if (!wall || !gmtime_r(&seconds, &parts) ||
        !strftime(date, sizeof(date), "%Y-%m-%dT%H:%M:%S", &parts))
        return json_null();
    return json_sprintf("%s.%03dZ", date, (int)(wall % SECOND));
}

static json_t *number_if(bool known, int64_t number)
{
    return known ? json_integer(number) : json_null();
}

static const char *unless_empty(const char *string)
{
    return string && *string ? string : NULL;
}

json_t *report_of_failure(const struct failure *failure, const char *host)
{
    return json_pack("{sisssisosososososs?}", "rank", failure->rank, "host", host, "exit_code",
                     failure->exit_code, "signal", number_if(failure->signal, failure->signal),
                     "time", report_of_time(failure->onset.wall), "message",
                     string_of_any_bytes(failure->text), "stderr_tail",
                     string_of_any_bytes(failure->words.of_stderr), "stdout_tail",
                     string_of_any_bytes(failure->words.of_stdout), "log_folder",
                     unless_empty(failure->words.log_folder));
}

static json_t *first_failure_of(const struct job_state *job)
{
    const struct failure *first = &job->first;

    return first->rank < 0 ? json_null()
                           : report_of_failure(first, job->ranks[first->rank].place->host);
}

static const char *status_of_rank(const struct job_state *job, int rank)
{
    const struct rank_record *record = &job->ranks[rank];

    if (record->lost && !record->ended)
        return "lost";
    if (rank == job->first.rank)
        return job->first.blame == BLAME_HUNG && record->blame != BLAME_NONE ? "hung" : "failed";
    if (!record->ended)
        return "running";
    if (record->blame == BLAME_NONE)
        return "ok";
    if (job->first.rank < 0)
        return "cancelled";
    return verdict_failed_by_itself(job, rank) ? "failed" : "victim";
}

static json_t *list_ranks(const struct job_state *job)
{
    json_t *ranks = json_array();

    for (int rank = 0; rank < job->size; rank++) {
        const struct rank_record *record = &job->ranks[rank];
        json_t *entry = json_copy((json_t *)record->place->row);
        json_t *news =
            json_pack("{sssosososososo}", "status", status_of_rank(job, rank), "pid",
                      number_if(record->pid, record->pid), "started",
                      report_of_time(record->started), "ended", report_of_time(record->ended),
                      "exit_code", number_if(record->ended, record->exit_code), "signal",
                      number_if(record->signal, record->signal), "peak_memory_bytes",
                      number_if(record->peak_memory, record->peak_memory));
        (void)json_object_update(entry, news);
        (void)json_array_append_new(ranks, entry);
        json_decref(news);
    }
    return ranks;
}

json_t *report_of_attempt(const struct job_state *job)
{
    return json_pack("{sisssososososO?}", "attempt", job->attempt, "status",
                     status_words[verdict_status(job)], "started",
                     report_of_time(job->attempt_started), "ended",
                     report_of_time(job->attempt_ended), "resume", string_of_any_bytes(job->resume),
                     "first_failure", first_failure_of(job), "diagnosis", job->diagnosis);
}

json_t *report_of_job(const struct job_state *job)
{
    /* A job that is to be restarted is still running, whatever its attempt came to. */
    enum job_status status = job->will_restart ? JOB_RUNNING : verdict_status(job);
    bool failed = status == JOB_FAILED || status == JOB_HUNG;
    bool is_interrupted = status == JOB_CANCELLED || status == JOB_REQUEUED;
    const char *reason = failed ? job->first.reason : status == JOB_REQUEUED ? "preempted" : NULL;
    json_t *attempts = job->earlier_attempts ? json_copy(job->earlier_attempts) : json_array();

    if (job->size)
        (void)json_array_append_new(attempts, report_of_attempt(job));
    return json_pack(
        "{sissss?ss?sososbssssss?ss?ss?sisoss?sO?soso}", "version", REPORT_VERSION, "status",
        status_words[status], "reason", reason, "ended_by",
        is_interrupted ? cause_words[job->cause] : NULL, "warned_by",
        number_if(job->warned_by, job->warned_by), "exit_code",
        number_if(status != JOB_RUNNING, verdict_exit_code(job)), "final",
        job->attempt_ended && !job->will_restart, "job", job->ids.job, "step", job->ids.step,
        "run_id", job->ids.run_id, "array_job", unless_empty(job->ids.array_job), "array_task",
        unless_empty(job->ids.array_task), "failed_ranks", failed ? verdict_count_failed(job) : 0,
        "first_failure", failed ? first_failure_of(job) : json_null(), "suspect_node",
        failed ? verdict_suspect_node(job) : NULL, "diagnosis", failed ? job->diagnosis : NULL,
        "attempts", attempts, "ranks", list_ranks(job));
}
