#include "control/inquiry.h"

#include "control/failures.h"
#include "control/hang.h"
#include "control/stall.h"
#include "util/memory.h"

enum {
    LIVENESS_TIMEOUT = 5 * SECOND,
    /* Ranks that came to a collective this much later than the first time out that much later. */
    TIMEOUT_SPREAD = 4 * SECOND,
};

static void send_inquiry(struct control *control, bool examine, int64_t timeout)
{
    struct inquiry *inquiry = &control->inquiry;

    examine |= inquiry->is_for_stall;
    for (int rank = 0; rank < control->job.size; rank++) {
        message_release(control->job.ranks[rank].answer);
        control->job.ranks[rank].answer = NULL;
    }
    inquiry->answers = 0;
    inquiry->sent_at = control->now.monotonic;
    inquiry->examines = examine;
    phase_set_timer(control, TIMER_LIVENESS, timeout);
    action_send(control, (struct message){.type = MESSAGE_INQUIRY,
                                          .inquiry = {++inquiry->serial, .examine = examine}});
}

void inquiry_note_start(struct control *control)
{
    int64_t timeout = control->settings.options->hang_timeout;

    control->inquiry.last_life = control->now.monotonic;
    if (timeout && control->phase == PHASE_RUNNING && control->timers[TIMER_LIVENESS] == NEVER)
        phase_set_timer(control, TIMER_SILENCE, timeout);
}

void inquiry_for_silence(struct control *control)
{
    send_inquiry(control, false, LIVENESS_TIMEOUT);
}

void inquiry_for_stall(struct control *control)
{
    if (control->inquiry.is_for_stall) {
        phase_set_timer(control, TIMER_STALL, GATHER_TIME);
        return;
    }
    control->inquiry.is_for_stall = true;
    send_inquiry(control, true, LIVENESS_TIMEOUT);
}

/* A rank that has timed out breaks its peers' connections, so they may be the first to end. */
void inquiry_for_timeouts(struct control *control)
{
    bool examine = control->inquiry.saw_timeout;

    control->inquiry.is_for_stall = false;
    send_inquiry(control, examine, examine ? LIVENESS_TIMEOUT : GATHER_TIME);
}

void inquiry_handle_answer(struct control *control, const struct message *message)
{
    const struct liveness *liveness = &message->liveness;
    struct rank_record *record = &control->job.ranks[message->rank];
    struct inquiry *inquiry = &control->inquiry;

    if (liveness->serial != inquiry->serial || record->answer ||
        control->timers[TIMER_LIVENESS] == NEVER)
        return;
    record->answer = message_keep(message);
    if (record->stage < RANK_EXITED) {
        record->waited = liveness->waited;
        record->timed_out = liveness->timed_out;
        replace_string(&record->detail, liveness->detail);
    }
    inquiry->last_life =
        later(inquiry->last_life, control->now.monotonic - later(liveness->silent, 0));
    if (++inquiry->answers == control->job.size - control->job.lost)
        inquiry_evaluate(control);
}

static void evaluate_silence(struct control *control)
{
    int64_t timeout = control->settings.options->hang_timeout;
    struct inquiry *inquiry = &control->inquiry;
    struct diagnosis diagnosis;
    struct failure hang;

    /* Silence counts up to the inquiry, or the wait for a missing answer would add to it. */
    if (inquiry->last_life + timeout > inquiry->sent_at) {
        control->timers[TIMER_SILENCE] = inquiry->last_life + timeout;
    } else if (!inquiry->examines) {
        send_inquiry(control, true, LIVENESS_TIMEOUT);
    } else {
        diagnosis_of_job(&control->job, &diagnosis);
        hang_diagnose_silence(&diagnosis, timeout, &hang);
        failures_consider_hang(control, &diagnosis, &hang);
        diagnosis_free(&diagnosis);
    }
}

void inquiry_evaluate(struct control *control)
{
    control->timers[TIMER_LIVENESS] = NEVER;
    if (control->phase == PHASE_RUNNING) {
        if (control->inquiry.is_for_stall)
            stall_evaluate(control);
        control->inquiry.is_for_stall = false;
        if (control->phase == PHASE_RUNNING && control->settings.options->hang_timeout)
            evaluate_silence(control);
    } else if (!control->inquiry.saw_timeout && hang_has_timeout(&control->job)) {
        control->inquiry.saw_timeout = true;
        phase_set_timer(control, TIMER_PHASE, TIMEOUT_SPREAD);
    } else {
        failures_stop_ranks(control);
    }
}
