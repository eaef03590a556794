#include "control/status_report.h"

#include <stdlib.h>

#include "control/diagnosis_text.h"
#include "control/report.h"
#include "util/memory.h"

enum { LOOKS_MIN = 8, LEAD_MIN = 20, DEVIATIONS_MIN = 4, WHOLE = 1000 };

static const struct snapshot *snapshot_of(const struct liveness *answer)
{
    return answer && answer->snapshot.probe == PROBE_ANSWERED && answer->snapshot.looks
               ? &answer->snapshot
               : NULL;
}

/* The rank that waits least is the one that is waited for, if chance cannot explain its lead. */
static json_t *find_slowest(const struct liveness *const *answers, int size)
{
    int64_t sum = 0, count = 0;
    int slowest = -1;

    for (int rank = 0; rank < size; rank++) {
        const struct snapshot *snapshot = snapshot_of(answers[rank]);
        if (!snapshot || snapshot->looks < LOOKS_MIN)
            continue;
        sum += snapshot->share;
        count++;
        slowest =
            slowest < 0 || snapshot->share < answers[slowest]->snapshot.share ? rank : slowest;
    }
    if (count < 2)
        return json_null();
    const struct snapshot *own = &answers[slowest]->snapshot;
    int64_t others = (sum - own->share) / (count - 1), lead = others - own->share;
    int64_t middle = (others + own->share) / 2;
    if (lead < LEAD_MIN ||
        lead * lead * own->looks < middle * (WHOLE - middle) * DEVIATIONS_MIN * DEVIATIONS_MIN)
        return json_null();
    return json_pack("{sisfsf}", "rank", slowest, "waiting_share", (double)own->share / WHOLE,
                     "others_waiting_share", (double)others / WHOLE);
}

static json_t *pack_progress(const struct snapshot *snapshot)
{
    if (!snapshot)
        return json_null();
    return json_pack("{sIsfsfsf}", "collectives", (json_int_t)snapshot->operations, "idle_seconds",
                     (double)snapshot->idle / SECOND, "waiting_seconds",
                     (double)snapshot->waited / SECOND, "waiting_share",
                     (double)snapshot->share / WHOLE);
}

json_t *status_report(const struct job_state *job, struct message *const *answers)
{
    const struct liveness **seen = allocate((size_t)job->size, sizeof(struct liveness *));
    json_t *report = report_of_job(job);
    struct diagnosis diagnosis;

    for (int rank = 0; rank < job->size; rank++) {
        json_t *row = json_array_get(json_object_get(report, "ranks"), (size_t)rank);
        seen[rank] = job_last_seen(&job->ranks[rank], answers[rank]);
        (void)json_object_set_new(row, "answers", json_boolean(answers[rank]));
        (void)json_object_set_new(row, "progress", pack_progress(snapshot_of(seen[rank])));
    }
    diagnosis_make(job, seen, &diagnosis);
    /* In a job that runs, some rank is always somewhere else. */
    if (diagnosis.kind == DIAGNOSIS_ODD_STACK) {
        diagnosis.kind = DIAGNOSIS_NONE;
        diagnosis.culprit = -1;
        diagnosis.suspects.count = 0;
    }
    if (!job->diagnosis)
        (void)json_object_set_new(report, "diagnosis", diagnosis_pack(&diagnosis));
    (void)json_object_set_new(report, "slowest", find_slowest(seen, job->size));
    diagnosis_free(&diagnosis);
    free(seen);
    return report;
}
