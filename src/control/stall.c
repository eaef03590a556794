#include "control/stall.h"

#include "control/diagnosis_text.h"
#include "control/failures.h"
#include "control/hang.h"

enum {
    /* The ranks of one wait speak up at about the same time. */
    STALL_GATHER = SECOND / 4,
    NOTICES_MAX = 100,
};

static void examine_within(struct control *control, int64_t time)
{
    control->timers[TIMER_STALL] =
        earlier(control->timers[TIMER_STALL], control->now.monotonic + time);
}

void stall_note_wait(struct control *control)
{
    /* Ranks that join a wait one by one must not have all examined for each. */
    if (control->phase == PHASE_RUNNING)
        examine_within(control,
                       later(STALL_GATHER, control->stall.not_before - control->now.monotonic));
}

/* Once for each place, and once for each wait, wherever the culprit goes meanwhile. */
static void give_notice(struct control *control, const struct diagnosis *diagnosis)
{
    struct stall *stall = &control->stall;
    int64_t began = control->inquiry.sent_at - diagnosis->waits.waited;
    struct text place = {0}, text = {0};

    diagnosis_name_place(diagnosis, &place);
    if (began >= stall->noticed_at && !json_object_get(stall->places, place.data) &&
        json_object_size(stall->places) < NOTICES_MAX) {
        (void)json_object_set_new_nocheck(stall->places, place.data, json_true());
        diagnosis_describe(diagnosis, &text);
        action_log(control, "%s", text_view(&text));
    }
    stall->noticed_at = control->inquiry.sent_at;
    text_free(&place);
    text_free(&text);
}

/* Ranks open their groups far apart, as their imports end. That is no stall while they move. */
static int64_t measure_stall(const struct diagnosis *diagnosis)
{
    const struct wait *wait = diagnosis->wait;
    int64_t still = 0;

    if (!wait || wait->operation.group || !wait->absent.count)
        return diagnosis->waits.waited;
    for (int i = 0; i < wait->absent.count; i++) {
        const struct snapshot *snapshot =
            &diagnosis->waits.ranks[wait->absent.items[i]].answer->snapshot;
        bool is_seen = snapshot->probe == PROBE_ANSWERED || snapshot->probe == PROBE_SILENT;
        still = later(still, is_seen ? snapshot->still : wait->waited);
    }
    return earlier(still, wait->waited);
}

/* A probe speaks up once for each wait, so one that has not answered must be asked again. */
static bool lacks_answers(const struct diagnosis *diagnosis)
{
    const struct waits *waits = &diagnosis->waits;

    for (int rank = 0; rank < waits->job->size; rank++) {
        if (waits->job->ranks[rank].stage == RANK_RUNNING &&
            (!waits->ranks[rank].has_answered ||
             waits->ranks[rank].answer->snapshot.probe == PROBE_SILENT))
            return true;
    }
    return false;
}

void stall_evaluate(struct control *control)
{
    const struct watch_options *options = control->settings.options;
    struct diagnosis diagnosis;
    struct failure hang;

    diagnosis_of_job(&control->job, &diagnosis);
    int64_t waited = diagnosis.waits.waited, stalled = measure_stall(&diagnosis);
    int64_t notice_time = watch_notice_time(options), timeout = options->stall_timeout;
    control->stall.not_before = control->now.monotonic + notice_time / 2;
    if (timeout && stalled >= timeout) {
        hang_diagnose_stall(&diagnosis, timeout, &hang);
        failures_consider_hang(control, &diagnosis, &hang);
    } else if (waited >= notice_time) {
        bool is_notable = stalled >= notice_time || waited >= MINUTE;
        int64_t left = (is_notable ? timeout : notice_time) - stalled;
        if (is_notable)
            give_notice(control, &diagnosis);
        if (timeout)
            examine_within(control, later(left, STALL_GATHER));
    } else if (lacks_answers(&diagnosis)) {
        examine_within(control, notice_time);
    }
    diagnosis_free(&diagnosis);
}
