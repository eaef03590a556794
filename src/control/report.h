/* The JSON of --report. docs/watching.md describes its fields. */
#ifndef RANKUP_CONTROL_REPORT_H
#define RANKUP_CONTROL_REPORT_H

#include "control/job_state.h"

/* RFC 3339, or null for 0. */
json_t *report_of_time(int64_t wall);
json_t *report_of_failure(const struct failure *failure, const char *host);
/* The current attempt's entry in "attempts". */
json_t *report_of_attempt(const struct job_state *job);
json_t *report_of_job(const struct job_state *job);

#endif
