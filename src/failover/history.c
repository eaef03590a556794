#include "failover/history.h"

#include <stdlib.h>

#include "control/report.h"
#include "util/json.h"
#include "util/memory.h"
#include "util/text.h"

static const char *const fault_words[] = {[FAULT_LOST] = "node_lost",
                                          [FAULT_CHECK] = "check",
                                          [FAULT_START] = "startup",
                                          [FAULT_RANKS] = "failures"};

static void update(json_t *object, json_t *news)
{
    (void)json_object_update(object, news);
    json_decref(news);
}

static json_t *last_attempt(const struct history *history)
{
    json_t *attempts = json_object_get(history->last, "attempts");

    return json_array_get(attempts, json_array_size(attempts) - 1);
}

static json_t *list_attempts(const struct history *history)
{
    json_t *attempts = json_array();

    (void)json_array_extend(attempts, history->attempts);
    (void)json_array_extend(attempts, json_object_get(history->last, "attempts"));
    return attempts;
}

void history_note_report(struct history *history, json_t *report)
{
    if (!report)
        return;
    if (!history->is_of_running_step) {
        json_t *attempts = list_attempts(history);
        json_decref(history->attempts);
        history->attempts = attempts;
    }
    json_decref(history->last);
    history->last = report;
    history->is_of_running_step = true;
    /* A rank's word on a lost head leaves the head's last attempt as it was. */
    if (flag_in(report, "final") && is_string_in(last_attempt(history), "status", "running"))
        update(last_attempt(history),
               json_pack("{sO?sO?}", "status", json_object_get(report, "status"), "first_failure",
                         json_object_get(report, "first_failure")));
}

void history_note_resumption(struct history *history, int64_t now)
{
    for (; history->resumed < json_array_size(history->dropped); history->resumed++) {
        int64_t lost = later(now - history->dropped_at[history->resumed], 0);
        (void)json_object_set_new(json_array_get(history->dropped, history->resumed),
                                  "time_lost_seconds", json_integer((lost + SECOND - 1) / SECOND));
    }
}

void history_note_end(struct history *history, const char *status, const char *reason,
                      int exit_code)
{
    update(history->last, json_pack("{ssss?sisb}", "status", status, "reason", reason, "exit_code",
                                    exit_code, "final", true));
    if (is_string_in(last_attempt(history), "status", "running"))
        update(last_attempt(history), json_pack("{ss}", "status", status));
}

void history_note_loss(struct history *history, const char *host, const char *why, int64_t since,
                       int64_t now)
{
    const json_t *ranks = json_object_get(history->last, "ranks");
    struct failure failure = {.onset.wall = since, .exit_code = STATUS_DEADLINE};
    json_t *attempt = history->is_of_running_step ? last_attempt(history) : NULL;

    for (size_t rank = json_array_size(ranks); rank-- > 0;) {
        json_t *row = json_array_get(ranks, rank);
        bool is_lost = is_string_in(row, "host", host);
        failure.rank = is_lost ? (int)rank : failure.rank;
        if (is_lost || is_string_in(row, "status", "running"))
            update(row, json_pack("{ss}", "status", is_lost ? "lost" : "victim"));
    }
    (void)format_into(failure.text, sizeof(failure.text), "node %s was lost: %s", host, why);
    json_t *first = report_of_failure(&failure, host);
    update(history->last, json_pack("{sOss}", "first_failure", first, "suspect_node", host));
    if (attempt)
        update(attempt, json_pack("{sssOso}", "status", "failed", "first_failure", first, "ended",
                                  report_of_time(now)));
    history_note_end(history, "failed", "node_lost", STATUS_DEADLINE);
    json_decref(first);
}

void history_note_drop(struct history *history, enum fault fault, const char *host,
                       const char *message, const char *successor, int64_t since)
{
    size_t count = json_array_size(history->dropped);

    history->dropped = history->dropped ? history->dropped : json_array();
    history->dropped_at = must_have(reallocarray(history->dropped_at, count + 1, sizeof(since)));
    history->dropped_at[count] = since;
    (void)json_array_append_new(
        history->dropped,
        json_pack("{sssssososnss?sb}", "host", host, "reason", fault_words[fault], "message",
                  string_of_any_bytes(message), "time", report_of_time(since), "time_lost_seconds",
                  "replaced_by", successor, "cleared", false));
}

const char *history_clear_last(struct history *history)
{
    for (size_t i = json_array_size(history->dropped); i-- > 0;) {
        json_t *entry = json_array_get(history->dropped, i);
        if (is_string_in(entry, "reason", fault_words[FAULT_RANKS]) ||
            is_string_in(entry, "reason", fault_words[FAULT_START])) {
            update(entry, json_pack("{sb}", "cleared", true));
            return string_in(entry, "host");
        }
    }
    return NULL;
}

void history_turn_to_next(struct history *history)
{
    history->is_of_running_step = false;
}

int history_count_attempts(const struct history *history)
{
    return (int)(json_array_size(history->attempts) +
                 json_array_size(json_object_get(history->last, "attempts")));
}

json_t *history_report(const struct history *history, bool is_over)
{
    json_t *report = json_copy(history->last);

    update(report, json_pack("{soso}", "attempts", list_attempts(history), "dropped_nodes",
                             history->dropped ? json_incref(history->dropped) : json_array()));
    if (!is_over && decision_is_failure(report))
        update(report,
               json_pack("{sssnsnsbsisnsnsn}", "status", "running", "reason", "exit_code", "final",
                         false, "failed_ranks", 0, "first_failure", "diagnosis", "suspect_node"));
    return report;
}

void history_free(struct history *history)
{
    json_decref(history->last);
    json_decref(history->attempts);
    json_decref(history->dropped);
    free(history->dropped_at);
    *history = (struct history){0};
}
