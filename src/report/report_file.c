#include "report/report_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control/report.h"
#include "proto/failover.h"
#include "util/file.h"
#include "util/json.h"
#include "util/number.h"

enum { RECENT_SECONDS = 10 };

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
    char *text = json_dumps(report, JSON_INDENT(1));
    char token[17];
    int result = random_hex(token, sizeof(token), err) == 0 ? make_parents(path, err) : -1;

    if (result == 0 && put_file(path, token, text, may_replace) < 0)
        result = fail(err, "%s", strerror(errno));
    if (result < 0)
        error_set(err, STATUS_FAILED, "cannot write the report %s: %s; choose another --report",
                  path, err->text);
    free(text);
    json_decref(report);
    return result;
}

int report_write_file(const char *path, json_t *report, struct error *err)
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

static json_t *load_report_of_run(const char *path, const char *run_id)
{
    json_t *report = load_report(path);

    if (is_string_in(report, "run_id", run_id))
        return report;
    json_decref(report);
    return NULL;
}

static bool find_supervisor(struct failover_contact *contact)
{
    struct strlist env = {0};

    strlist_add_all(&env, environ);
    bool found = failover_read_contact(&env, contact);
    strlist_free(&env);
    return found;
}

/* Adds what the file has of the job's earlier steps. */
static void add_history(const char *path, int first_attempt, json_t *report)
{
    json_t *old = load_report_of_run(path, string_in(report, "run_id"));
    const json_t *earlier_attempts = json_object_get(old, "attempts");

    for (size_t i = 0; i < (size_t)first_attempt; i++)
        (void)json_array_insert(json_object_get(report, "attempts"), i,
                                json_array_get(earlier_attempts, i));
    (void)json_object_set(report, "dropped_nodes", json_object_get(old, "dropped_nodes"));
    json_decref(old);
}

/* Takes the reference to report. A job that Slurm is ending may have lost its batch script. */
static int hand_in(const struct failover_contact *contact, const char *path, json_t *report,
                   bool is_early, struct error *err)
{
    const struct failover_message message = {FAILOVER_REPORT, .path = path, .report = report,
                                             .is_early = is_early};
    int result = failover_tell(contact, message, err);

    if (result < 0 && (is_string_in(report, "status", "cancelled") ||
                       is_string_in(report, "status", "requeued"))) {
        add_history(path, contact->first_attempt, report);
        return report_write_file(path, report, err);
    }
    json_decref(report);
    return result;
}

int report_write(const char *path, json_t *report, struct error *err)
{
    struct failover_contact supervisor;

    return find_supervisor(&supervisor) ? hand_in(&supervisor, path, report, false, err)
                                        : report_write_file(path, report, err);
}

int report_begin(const char *path, const struct run_ids *ids, struct error *err)
{
    const struct job_state job = {.ids = *ids, .first.rank = -1};
    struct failover_contact supervisor;
    struct stat status;

    if (find_supervisor(&supervisor))
        return hand_in(&supervisor, path, report_of_job(&job), false, err);
    bool exists = stat(path, &status) == 0;
    json_t *old = exists && llabs(clock_wall() / SECOND - status.st_mtime) <= RECENT_SECONDS
                      ? load_report(path)
                      : NULL;
    /* A rank of this step that has already failed did not know the run's id. */
    bool has_failed = is_string_in(old, "job", ids->job) && is_string_in(old, "step", ids->step) &&
                      !string_in(old, "run_id");

    json_decref(old);
    return has_failed ? 0 : put_report(path, report_of_job(&job), exists, err);
}

int report_early_failure(const char *path, const struct early_failure *early_failure,
                         struct error *err)
{
    const struct job_state bare = {.ids = early_failure->ids, .first.rank = -1};
    struct failure failure = {.rank = early_failure->rank,
                              .onset.wall = clock_wall(),
                              .exit_code = early_failure->error->status};
    struct failover_contact supervisor;
    bool is_supervised = find_supervisor(&supervisor);
    json_t *report = is_supervised ? NULL : load_report_of_run(path, early_failure->ids.run_id);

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
            : json_pack("{sssssisbsisoss?}", "status", "failed", "reason", early_failure->reason,
                        "exit_code", failure.exit_code, "final", true, "failed_ranks", 1,
                        "first_failure", report_of_failure(&failure, early_failure->host),
                        "suspect_node", early_failure->suspect_node);
    (void)json_object_update(report, news);
    json_decref(news);
    return is_supervised ? hand_in(&supervisor, path, report, true, err)
                         : report_write_file(path, report, err);
}
