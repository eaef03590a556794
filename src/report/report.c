#include "report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "control/verdict.h"
#include "util/file.h"
#include "util/json.h"
#include "util/number.h"

enum { REPORT_VERSION = 1, RECENT_SECONDS = 10 };

static const char *const status_words[] = {
    [JOB_RUNNING] = "running",     [JOB_OK] = "ok",
    [JOB_FAILED] = "failed",       [JOB_HUNG] = "hung",
    [JOB_CANCELLED] = "cancelled", [JOB_REQUEUED] = "requeued",
};

/* RFC 3339, or null for 0. */
static json_t *time_of(int64_t wall)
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

static json_t *pack_failure(const struct failure *failure, const char *host)
{
    int64_t wall = clock_wall() - (clock_now() - failure->onset);

    return json_pack("{sisssisosososososs?}", "rank", failure->rank, "host", host, "exit_code",
                     failure->exit_code, "signal", number_if(failure->signal, failure->signal),
                     "time", time_of(wall), "message", string_of_any_bytes(failure->text),
                     "stderr_tail", string_of_any_bytes(failure->words.of_stderr), "stdout_tail",
                     string_of_any_bytes(failure->words.of_stdout), "log_folder",
                     unless_empty(failure->words.log_folder));
}

static json_t *first_failure_of(const struct job_state *job)
{
    const struct failure *first = &job->first;

    return first->rank < 0 ? json_null()
                           : pack_failure(first, string_in(job->ranks[first->rank].row, "host"));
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

    for (int rank = 0; ranks && rank < job->size; rank++) {
        const struct rank_record *record = &job->ranks[rank];
        json_t *entry = json_copy((json_t *)record->row);
        json_t *news = json_pack("{sssosososososo}", "status", status_of_rank(job, rank), "pid",
                                 number_if(record->pid, record->pid), "started",
                                 time_of(record->started), "ended", time_of(record->ended),
                                 "exit_code", number_if(record->ended, record->exit_code), "signal",
                                 number_if(record->signal, record->signal), "peak_memory_bytes",
                                 number_if(record->peak_memory, record->peak_memory));
        if ((json_object_update(entry, news) | json_array_append_new(ranks, entry)) < 0) {
            json_decref(ranks);
            ranks = NULL;
        }
        json_decref(news);
    }
    return ranks;
}

json_t *report_of_attempt(const struct job_state *job)
{
    return json_pack("{sisssosososo}", "attempt", job->attempt, "status",
                     status_words[verdict_status(job)], "started", time_of(job->attempt_started),
                     "ended", time_of(job->over ? clock_wall() : 0), "resume",
                     string_of_any_bytes(job->resume), "first_failure", first_failure_of(job));
}

json_t *report_of_job(const struct job_state *job)
{
    /* A job that is to be restarted is still running, whatever its attempt came to. */
    enum job_status status = job->will_restart ? JOB_RUNNING : verdict_status(job);
    bool failed = status == JOB_FAILED || status == JOB_HUNG;
    const char *reason = failed ? job->first.reason : status == JOB_REQUEUED ? "preempted" : NULL;
    json_t *attempts = job->earlier_attempts ? json_copy(job->earlier_attempts) : json_array();

    if (job->size && json_array_append_new(attempts, report_of_attempt(job)) < 0) {
        json_decref(attempts);
        return NULL;
    }
    return json_pack("{sissss?sosbssssss?ss?ss?sisososo}", "version", REPORT_VERSION, "status",
                     status_words[status], "reason", reason, "exit_code",
                     number_if(status != JOB_RUNNING, verdict_exit_code(job)), "final",
                     job->over && !job->will_restart, "job", job->ids.job, "step", job->ids.step,
                     "run_id", job->ids.run_id, "array_job", unless_empty(job->ids.array_job),
                     "array_task", unless_empty(job->ids.array_task), "failed_ranks",
                     failed ? verdict_count_failed(job) : 0, "first_failure",
                     failed ? first_failure_of(job) : json_null(), "attempts", attempts, "ranks",
                     list_ranks(job));
}

/* -1 with errno. */
static int write_file(const char *path, int flags, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK | flags, 0666);

    if (fd < 0)
        return -1;
    int result = fd_write_all(fd, text, strlen(text)) < 0 ? -1 : fd_write_all(fd, "\n", 1);
    int cause = errno;
    /* A network file system may tell of a full disk only now. */
    if (close(fd) < 0 && result == 0)
        return -1;
    errno = cause;
    return result;
}

/* -1 with errno. Without may_replace, a file that is there stays. */
static int put_file(const char *path, const char *token, const char *text, bool may_replace)
{
    char real[PATH_MAX], draft[PATH_MAX];
    struct stat status;

    /* /dev/stderr or /dev/null must not be replaced, nor a link. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return write_file(path, O_APPEND, text);
    path = realpath(path, real) ? real : path;
    if (!format_into(draft, sizeof(draft), "%.*s.rankup-%s", (int)(base_name(path) - path), path,
                     token)) {
        errno = ENAMETOOLONG;
        return -1;
    }
    int result = write_file(draft, O_CREAT | O_EXCL, text);
    /* Not every file system has links. */
    if (result == 0 && (may_replace || (link(draft, path) < 0 && errno != EEXIST)))
        result = rename(draft, path);
    int cause = errno;
    (void)unlink(draft);
    errno = cause;
    return result;
}

static int put_report(const char *path, json_t *report, bool may_replace, struct error *err)
{
    char *text = allocated(json_dumps(report, JSON_INDENT(1)), err);
    char token[17];
    int result = text && random_hex(token, sizeof(token), err) == 0 ? make_parents(path, err) : -1;

    if (result == 0 && put_file(path, token, text, may_replace) < 0)
        result = fail(err, "%s", strerror(errno));
    if (result < 0)
        error_set(err, STATUS_FAILED, "cannot write the report %s: %s; choose another --report",
                  path, err->text);
    free(text);
    json_decref(report);
    return result;
}

int report_write(const char *path, json_t *report, struct error *err)
{
    return put_report(path, report, true, err);
}

static json_t *load_report(const char *path)
{
    struct text contents = {0};
    struct error absent;
    struct stat status;
    bool found = stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                 file_read(path, SIZE_MAX / 4, &contents, &absent) == 0;
    json_t *report = found ? json_loads(text_view(&contents), 0, NULL) : NULL;

    text_free(&contents);
    return report;
}

static bool has_string(const json_t *object, const char *key, const char *wanted)
{
    return wanted && string_in(object, key) && strcmp(string_in(object, key), wanted) == 0;
}

int report_begin(const char *path, const struct job_state *job, struct error *err)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    json_t *old = exists && llabs(clock_wall() / SECOND - status.st_mtime) <= RECENT_SECONDS
                      ? load_report(path)
                      : NULL;
    /* A rank of this step that has already failed did not know the run's id. */
    bool has_failed = has_string(old, "job", job->ids.job) &&
                      has_string(old, "step", job->ids.step) && !string_in(old, "run_id");

    json_decref(old);
    return has_failed ? 0 : put_report(path, report_of_job(job), exists, err);
}

static json_t *load_report_of_run(const char *path, const char *run_id)
{
    json_t *report = load_report(path);

    if (has_string(report, "run_id", run_id))
        return report;
    json_decref(report);
    return NULL;
}

int report_early_failure(const char *path, const struct early_failure *early_failure,
                         struct error *err)
{
    const struct job_state bare = {.ids = early_failure->ids, .first.rank = -1};
    struct failure failure = {.rank = early_failure->rank,
                              .onset = clock_now(),
                              .exit_code = early_failure->error->status};
    json_t *report = load_report_of_run(path, early_failure->ids.run_id);

    if (flag_in(report, "final")) {
        json_decref(report);
        return 0;
    }
    report = report ? report : report_of_job(&bare);
    copy_printable(failure.text, sizeof(failure.text), early_failure->error->text);
    copy_printable(failure.words.of_stderr, sizeof(failure.words.of_stderr),
                   early_failure->error->text);
    json_t *known = json_object_get(report, "first_failure");
    json_t *news =
        json_is_object(known)
            ? json_pack("{sb}", "final", true)
            : json_pack("{sssssisbsiso}", "status", "failed", "reason", early_failure->reason,
                        "exit_code", failure.exit_code, "final", true, "failed_ranks", 1,
                        "first_failure", pack_failure(&failure, early_failure->host));
    int updated = json_object_update(report, news);
    json_decref(news);
    if (updated == 0)
        return report_write(path, report, err);
    json_decref(report);
    return fail_no_memory(err);
}
