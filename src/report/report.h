/* The JSON of --report. docs/watching.md describes its fields. */
#ifndef RANKUP_REPORT_REPORT_H
#define RANKUP_REPORT_REPORT_H

#include "control/ledger.h"
#include "util/error.h"

/* The current attempt's entry in "attempts". */
json_t *report_of_attempt(const struct ledger *ledger);
json_t *report_of_job(const struct ledger *ledger);
/* Takes the reference to report. A reader sees the old file or the new one, never a part. */
int report_write(const char *path, json_t *report, struct error *err);

/* The first report of a run. It replaces that of an earlier run, but not this one's mishap. */
int report_begin(const char *path, const struct ledger *ledger, struct error *err);

/* A failure that the referee cannot report. */
struct mishap {
    struct run_ids ids;
    const char *reason;
    int rank;
    const char *host;
    const struct error *error;
};

/* Keeps what the file tells of this run, and leaves a verdict of the referee's as it is. */
int report_mishap(const char *path, const struct mishap *mishap, struct error *err);

#endif
