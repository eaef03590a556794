#include "check/check_run.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "util/clock.h"
#include "util/log.h"

/* Ranks that are stuck give up at the deadline, and need a moment to say so. */
enum { REPORT_SLACK = 3 * SECOND };

json_t *check_run_ask(struct check_run *run, struct round round, struct error *err)
{
    round.context = run;
    round.deadline = later(run->deadline, clock_now()) + REPORT_SLACK;
    if (collective_begin_round(&run->collective, err) == 0)
        return collective_finish_round(&run->collective, &round, err);
    json_decref(round.report);
    return NULL;
}

int check_run_agree(struct check_run *run, struct round round, struct error *err)
{
    json_t *verdict = check_run_ask(run, round, err);
    int result = verdict ? 0 : -1;

    json_decref(verdict);
    return result;
}

int check_run_warn(const struct check_run *run, const struct text *warnings, struct error *err)
{
    if (warnings->length && run->strict)
        return fail(err, "--strict makes this warning an error:\n%s", text_view(warnings));
    if (warnings->length)
        log_message("warning: the check finds:\n%s", text_view(warnings));
    return 0;
}

json_t *check_run_show(const struct check_run *run, struct text *table, struct error *err)
{
    bool shown = run->quiet || (fputs(text_view(table), stdout) >= 0 && fflush(stdout) == 0);

    if (!shown)
        error_set(err, STATUS_FAILED, "cannot write to stdout: %s", strerror(errno));
    text_free(table);
    return shown ? json_object() : NULL;
}
