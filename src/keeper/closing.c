#include "keeper/closing.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "control/verdict.h"
#include "keeper/slurm.h"
#include "report/report.h"
#include "util/file.h"
#include "util/say.h"
#include "util/signals.h"

enum { INTERIM_PATIENCE = 2 * SECOND, FINAL_PATIENCE = MINUTE };

void closing_say_provisional(const struct ledger *ledger)
{
    const struct last_words *words = &ledger->first.words;
    const char *tail = words->stderr_is_stale ? words->of_stdout : words->of_stderr;
    const char *last_line = strrchr(tail, '\n') ? strrchr(tail, '\n') + 1 : tail;

    if (ledger->first.blame == BLAME_PEER)
        say("ending the ranks, since one has lost a connection");
    else
        say("ending the ranks, since %s%s%.300s", ledger->first.text, *last_line ? ": " : "",
            last_line);
}

void closing_say_failure(const struct ledger *ledger, int restarts)
{
    const char *verb = verdict_status(ledger) == JOB_HUNG ? "hung" : "failed";
    struct text summary = {0};

    verdict_describe(ledger, &summary);
    if (restarts && verdict_is_hopeless(ledger))
        say("the job failed, and is not restarted, since its command is wrong: %s",
            text_view(&summary));
    else if (ledger->attempt < restarts && !ledger->beyond_restart)
        say("attempt %d %s: %s", ledger->attempt, verb, text_view(&summary));
    else if (ledger->attempt < restarts)
        say("the job %s, and cannot be restarted in place: %s", verb, text_view(&summary));
    else
        say("the job %s: %s", verb, text_view(&summary));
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
void closing_write_report(const struct ledger *ledger, const char *path)
{
    int64_t deadline = clock_now() + (ledger->over ? FINAL_PATIENCE : INTERIM_PATIENCE);
    int ends[2] = {-1, -1};
    struct error err = {0};

    if (!path)
        return;
    end_writer(WNOHANG);
    writer.pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (writer.pid == 0) {
        (void)fd_close_others(&ends[1], 1);
        if (report_write(path, report_of_job(ledger), &err) < 0)
            (void)fd_write_all(ends[1], err.text, strlen(err.text));
        _exit(0);
    }
    fd_close(&ends[1]);
    writer.pipe = ends[0];
    if (writer.pid < 0 || poll_one(writer.pipe, POLLIN, deadline, &err) <= 0) {
        if (writer.pid < 0 || ledger->over)
            say("warning: the report %s may not be written; check the file system and ulimit -u",
                path);
        return;
    }
    ssize_t length = read(writer.pipe, err.text, sizeof(err.text));
    if (length > 0)
        say("warning: %.*s", (int)length, err.text);
    end_writer(0);
}

bool closing_failure_stands(const struct ledger *ledger)
{
    const struct set_aside *aside = &ledger->aside;
    /* A handler of TERM would be in all ranks. */
    bool stands_out = aside->doubtful == 1 && ledger->size > 1 && !ledger->warned;

    if (ledger->outside_signal != SIGTERM || aside->failure.rank < 0 ||
        !(aside->is_sure || stands_out))
        return false;
    enum slurm_state state = slurm_ask_step_state();
    return state == SLURM_RUNNING || (state == SLURM_UNKNOWN && aside->is_sure);
}

void closing_close(struct ledger *ledger, const char *report, int restarts)
{
    struct error err;

    if (verdict_status(ledger) == JOB_REQUEUED && slurm_ask_job_state() == SLURM_ENDING) {
        ledger->warned = false;
        say("the job is not requeued, since Slurm is ending it");
    }
    /* First, since a requeue may get this process killed. */
    closing_write_report(ledger, report);
    switch (verdict_status(ledger)) {
    case JOB_FAILED:
    case JOB_HUNG:
        closing_say_failure(ledger, restarts);
        break;
    case JOB_CANCELLED:
        say("the job was ended by %s", signal_name(ledger->outside_signal).text);
        break;
    case JOB_REQUEUED:
        say("requeueing the job");
        if (slurm_requeue_job(&err) < 0)
            say("cannot requeue: %s. The status is %d, so that the batch script can", err.text,
                STATUS_REQUEUE);
        break;
    default:
        break;
    }
}
