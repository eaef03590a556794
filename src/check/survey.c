#include "check/survey.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "util/clock.h"
#include "util/say.h"

/* Ranks that are stuck give up at the deadline, and need a moment to say so. */
enum { REPORT_SLACK = 3 * SECOND };

json_t *survey_ask(struct survey *survey, struct round round, struct error *err)
{
    round.context = survey;
    round.deadline = later(survey->deadline, clock_now()) + REPORT_SLACK;
    if (party_begin_round(&survey->party, err) == 0)
        return party_finish_round(&survey->party, &round, err);
    json_decref(round.report);
    return NULL;
}

int survey_agree(struct survey *survey, struct round round, struct error *err)
{
    json_t *verdict = survey_ask(survey, round, err);
    int result = verdict ? 0 : -1;

    json_decref(verdict);
    return result;
}

int survey_warn(const struct survey *survey, const struct text *warnings, struct error *err)
{
    if (warnings->length && survey->strict)
        return fail(err, "--strict makes this warning an error:\n%s", text_view(warnings));
    if (warnings->length)
        say("warning: the check finds:\n%s", text_view(warnings));
    return 0;
}

json_t *survey_show(const struct survey *survey, struct text *table, struct error *err)
{
    bool shown = survey->quiet || (fputs(text_view(table), stdout) >= 0 && fflush(stdout) == 0);

    if (!shown)
        error_set(err, STATUS_FAILED, "cannot write to stdout: %s", strerror(errno));
    text_free(table);
    return shown ? allocated(json_object(), err) : NULL;
}
