/*
 * The file of --report, which the head writes, or a rank if the job fails without one.
 * Under rankup-failover they hand it in to the supervisor, which writes one for all steps.
 */
#ifndef RANKUP_REPORT_REPORT_FILE_H
#define RANKUP_REPORT_REPORT_FILE_H

#include "control/job_state.h"
#include "util/error.h"

/* Takes the reference to report. A reader sees the old file or the new one, never a part. */
int report_write(const char *path, json_t *report, struct error *err);
/* The same, for the supervisor itself. */
int report_write_file(const char *path, json_t *report, struct error *err);

/* A run's first report. It replaces that of an earlier run, but not this one's early failure. */
int report_begin(const char *path, const struct run_ids *ids, struct error *err);

/* A failure that the controller cannot report. */
struct early_failure {
    struct run_ids ids;
    const char *reason;
    int rank;
    const char *host;
    const char *suspect_node; /* or NULL */
    const struct error *error;
};

/* Keeps what the file tells of this run, and leaves a verdict of the controller's as it is. */
int report_early_failure(const char *path, const struct early_failure *early_failure,
                         struct error *err);

#endif
