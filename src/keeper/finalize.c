#include "keeper/finalize.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "control/verdict.h"
#include "keeper/slurm.h"
#include "report/report.h"
#include "util/file.h"
#include "util/log.h"
#include "util/signals.h"

enum { INTERIM_TIMEOUT = 2 * SECOND, FINAL_TIMEOUT = MINUTE };

void finalize_log_provisional(const struct job_state *job)
{
    const struct last_words *words = &job->first.words;
    const char *tail = words->stderr_is_stale ? words->of_stdout : words->of_stderr;
    const char *last_line = strrchr(tail, '\n') ? strrchr(tail, '\n') + 1 : tail;

    if (job->first.blame == BLAME_PEER)
        log_message("ending the ranks, since one has lost a connection");
    else
        log_message("ending the ranks, since %s%s%.300s", job->first.text, *last_line ? ": " : "",
                    last_line);
}

void finalize_log_failure(const struct job_state *job, int restarts)
{
    const char *verb = verdict_status(job) == JOB_HUNG ? "hung" : "failed";
    struct text summary = {0};

    verdict_describe(job, &summary);
    if (restarts && verdict_is_hopeless(job))
        log_message("the job failed, and is not restarted, since its command is wrong: %s",
                    text_view(&summary));
    else if (job->attempt < restarts && !job->beyond_restart)
        log_message("attempt %d %s: %s", job->attempt, verb, text_view(&summary));
    else if (job->attempt < restarts)
        log_message("the job %s, and cannot be restarted in place: %s", verb, text_view(&summary));
    else
        log_message("the job %s: %s", verb, text_view(&summary));
    text_free(&summary);
}

/* The child that writes the report, until it is reaped. Its pipe carries its complaint. */
static struct {
    pid_t pid;
    int pipe;
} writer = {.pipe = -1};

/* One that is stuck in the file system must not replace a later report with its older one. */
static void end_writer(int wait_options)
{
    if (writer.pid > 0) {
        (void)kill(writer.pid, SIGKILL);
        (void)waitpid(writer.pid, NULL, wait_options);
    }
    writer.pid = 0;
    fd_close(&writer.pipe);
}

/* In a child, since the job must end even if the file system hangs. */
void finalize_write_report(const struct job_state *job, const char *path)
{
    int64_t deadline = clock_now() + (job->over ? FINAL_TIMEOUT : INTERIM_TIMEOUT);
    int ends[2] = {-1, -1};
    struct error err = {0};

    if (!path)
        return;
    end_writer(WNOHANG);
    writer.pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (writer.pid == 0) {
        (void)fd_close_others(&ends[1], 1);
        if (report_write(path, report_of_job(job), &err) < 0)
            (void)fd_write_all(ends[1], err.text, strlen(err.text));
        _exit(0);
    }
    fd_close(&ends[1]);
    writer.pipe = ends[0];
    if (writer.pid < 0 || poll_one(writer.pipe, POLLIN, deadline, &err) <= 0) {
        if (writer.pid < 0 || job->over)
            log_message(
                "warning: the report %s may not be written; check the file system and ulimit -u",
                path);
        return;
    }
    ssize_t length = read(writer.pipe, err.text, sizeof(err.text));
    if (length > 0)
        log_message("warning: %.*s", (int)length, err.text);
    end_writer(0);
}

bool finalize_failure_stands(const struct job_state *job)
{
    const struct set_aside *aside = &job->aside;
    /* A handler of TERM would be in all ranks. */
    bool stands_out = aside->doubtful == 1 && job->size > 1 && !job->warned;

    if (job->outside_signal != SIGTERM || aside->failure.rank < 0 ||
        !(aside->is_sure || stands_out))
        return false;
    enum slurm_state state = slurm_ask_step_state();
    return state == SLURM_RUNNING || (state == SLURM_UNKNOWN && aside->is_sure);
}

void finalize_close(struct job_state *job, const char *report, int restarts)
{
    struct error err;

    if (verdict_status(job) == JOB_REQUEUED && slurm_ask_job_state() == SLURM_ENDING) {
        job->warned = false;
        log_message("the job is not requeued, since Slurm is ending it");
    }
    /* First, since a requeue may get this process killed. */
    finalize_write_report(job, report);
    switch (verdict_status(job)) {
    case JOB_FAILED:
    case JOB_HUNG:
        finalize_log_failure(job, restarts);
        break;
    case JOB_CANCELLED:
        log_message("the job was ended by %s", signal_name(job->outside_signal).text);
        break;
    case JOB_REQUEUED:
        log_message("requeueing the job");
        if (slurm_requeue_job(&err) < 0)
            log_message("cannot requeue: %s. The status is %d, so that the batch script can",
                        err.text, STATUS_REQUEUE);
        break;
    default:
        break;
    }
}
