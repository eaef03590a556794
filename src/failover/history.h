/* The one report of a job with several steps. Pure. Times are those of clock_wall. */
#ifndef RANKUP_FAILOVER_HISTORY_H
#define RANKUP_FAILOVER_HISTORY_H

#include "failover/decision.h"

/* Starts as {0}. */
struct history {
    json_t *last;     /* the report of the last step that has sent one, or NULL */
    json_t *attempts; /* of the steps before that */
    json_t *dropped;
    int64_t *dropped_at; /* by entry */
    size_t resumed;      /* the entries whose time lost is known */
    bool is_of_running_step;
};

/* Takes the reference to the running step's report, which may be NULL. */
void history_note_report(struct history *history, json_t *report);
/* Engines run again, or the job is over: the time that the dropped nodes have cost is known. */
void history_note_resumption(struct history *history, int64_t now);
/* Gives the step this end, in place of what its report has. reason may be NULL. */
void history_note_end(struct history *history, const char *status, const char *reason,
                      int exit_code);
/* For a step that has lost a node, whatever else its report has. */
void history_note_loss(struct history *history, const char *host, const char *why, int64_t since,
                       int64_t now);
/* successor may be NULL. */
void history_note_drop(struct history *history, enum fault fault, const char *host,
                       const char *message, const char *successor, int64_t since);
/* Marks the last node that was dropped for its ranks' failures as innocent, and gives its name. */
const char *history_clear_last(struct history *history);
/* Before the next step. */
void history_turn_to_next(struct history *history);
int history_count_attempts(const struct history *history);
/* Until is_over, a step's failure leaves the job running. NULL without a report. */
json_t *history_report(const struct history *history, bool is_over);
void history_free(struct history *history);

#endif
