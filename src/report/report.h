/* The JSON of --report. docs/watching.md describes its fields. */
#ifndef RANKUP_REPORT_REPORT_H
#define RANKUP_REPORT_REPORT_H

#include "control/job_state.h"
#include "util/error.h"

/* The current attempt's entry in "attempts". */
json_t *report_of_attempt(const struct job_state *job);
json_t *report_of_job(const struct job_state *job);
/* Takes the reference to report. A reader sees the old file or the new one, never a part. */
int report_write(const char *path, json_t *report, struct error *err);

/* The first report of a run. It replaces that of an earlier run, but not this one's early failure.
 */
int report_begin(const char *path, const struct job_state *job, struct error *err);

/* A failure that the controller cannot report. */
struct early_failure {
    struct run_ids ids;
    const char *reason;
    int rank;
    const char *host;
    const struct error *error;
};

/* Keeps what the file tells of this run, and leaves a verdict of the controller's as it is. */
int report_early_failure(const char *path, const struct early_failure *early_failure,
                         struct error *err);

#endif
