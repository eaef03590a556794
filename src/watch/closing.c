#include "watch/closing.h"

#include <string.h>

#include "util/say.h"
#include "util/signals.h"
#include "watch/report.h"
#include "watch/requeue.h"
#include "watch/verdict.h"

void closing_say_provisional(const struct ledger *ledger)
{
    const char *tail = ledger->first.tail;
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
    if (ledger->attempt < restarts && !ledger->beyond_restart)
        say("attempt %d %s: %s", ledger->attempt, verb, text_view(&summary));
    else if (ledger->attempt < restarts)
        say("the job %s, and cannot be restarted in place: %s", verb, text_view(&summary));
    else
        say("the job %s: %s", verb, text_view(&summary));
    text_free(&summary);
}

void closing_write_report(const struct ledger *ledger, const char *path)
{
    struct error err;

    if (path && report_write(path, report_of_job(ledger), &err) < 0)
        say("warning: %s", err.text);
}

void closing_close(struct ledger *ledger, const char *report, int restarts)
{
    struct error err;

    if (verdict_status(ledger) == JOB_REQUEUED && requeue_is_too_late()) {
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
        if (requeue_job(&err) < 0)
            say("cannot requeue: %s. The status is %d, so that the batch script can", err.text,
                STATUS_REQUEUE);
        break;
    default:
        break;
    }
}
