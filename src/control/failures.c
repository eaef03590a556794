#include "control/failures.h"

#include <string.h>

#include "control/diagnosis_text.h"
#include "control/hang.h"
#include "control/interruption.h"
#include "control/stop.h"
#include "control/verdict.h"
#include "util/json.h"
#include "util/memory.h"
#include "util/number.h"
#include "util/signals.h"

enum {
    /* Slurm kills the step a second after an MPI engine has crashed. */
    PROVISIONAL_DELAY = SECOND / 4,
    /* From the end of an MPI engine to the TERM with which Slurm ends its step, with room. */
    TERM_WINDOW = 5 * SECOND,
};

bool failures_are_of_waiting(const struct control *control)
{
    return control->job.first.rank >= 0 && control->job.first.blame >= BLAME_TIMEOUT;
}

static void keep_diagnosis(struct control *control, const struct diagnosis *diagnosis)
{
    json_t *packed = diagnosis_pack(diagnosis);
    const char *message = string_in(packed, "message");

    if (message && *message) {
        action_log(control, "%s", message);
        json_decref(control->job.diagnosis);
        control->job.diagnosis = json_incref(packed);
    }
    json_decref(packed);
}

static void explain_timeouts(struct control *control)
{
    struct diagnosis diagnosis;
    struct failure cause;

    diagnosis_of_job(&control->job, &diagnosis);
    keep_diagnosis(control, &diagnosis);
    if (hang_diagnose_timeout(&diagnosis, &cause))
        control->job.first = cause;
    diagnosis_free(&diagnosis);
}

void failures_stop_ranks(struct control *control)
{
    struct job_state *job = &control->job;

    if (control->phase >= PHASE_STOPPING)
        return;
    if (failures_are_of_waiting(control) && hang_has_timeout(job))
        explain_timeouts(control);
    phase_enter(control, PHASE_STOPPING, NEVER);
    if (job->first.rank >= 0) {
        phase_set_timer(control, TIMER_PROVISIONAL, PROVISIONAL_DELAY);
        control->reporting.is_stale = true;
    }
    stop_begin(control);
}

/* Slurm may signal an engine before its watcher, and a handler may exit at once with any status. */
static bool may_be_of_signal(const struct failure *failure)
{
    return failure->rank < 0 || verdict_is_doubtful(failure) ||
           (failure->blame == BLAME_OWN && !failure->signal && !failure->has_words &&
            !failure->aborted && strcmp(failure->reason, "engine") == 0);
}

static bool may_outlast_signal(const struct failure *failure)
{
    return failure->rank >= 0 && (failure->aborted || !verdict_is_doubtful(failure));
}

/* Keeps the likeliest of the failures around a signal from outside. */
static void set_aside(struct control *control, const struct failure *failure)
{
    struct set_aside *aside = &control->job.aside;
    int64_t now = control->now.monotonic;
    bool is_sure = failure->aborted;

    if (!may_outlast_signal(failure))
        return;
    aside->doubtful += !is_sure;
    if (now - control->signalled.monotonic <= TERM_WINDOW &&
        (aside->failure.rank < 0 || is_sure > aside->is_sure))
        *aside = (struct set_aside){*failure, now, is_sure, aside->doubtful};
}

void failures_consider(struct control *control, const struct failure *failure)
{
    struct job_state *job = &control->job;
    bool is_first = job->first.rank < 0;

    /* After a signal from outside, an end is no failure. */
    if (job->outside_signal && is_first) {
        set_aside(control, failure);
        return;
    }
    if (may_outlast_signal(failure) &&
        (job->surest.rank < 0 || failure->aborted > job->surest.aborted))
        job->surest = *failure;
    if (!verdict_outranks(failure, &job->first))
        return;
    job->first = *failure;
    control->reporting.is_stale |= is_first;
    if (control->phase >= PHASE_STOPPING) {
        if (is_first)
            phase_set_timer(control, TIMER_PROVISIONAL, PROVISIONAL_DELAY);
    } else if (!verdict_is_doubtful(failure) && !failure->of_command) {
        failures_stop_ranks(control);
    } else if (is_first) {
        phase_enter(control, PHASE_DIAGNOSING, GATHER_TIME);
    }
}

void failures_consider_hang(struct control *control, const struct diagnosis *diagnosis,
                            struct failure *hang)
{
    keep_diagnosis(control, diagnosis);
    hang->onset = control->now;
    failures_consider(control, hang);
}

/* Sets the failure's rank, times and text. */
static void describe(const struct control *control, int rank, int64_t age, const char *what,
                     struct failure *failure)
{
    failure->rank = rank;
    failure->onset = (struct instant){control->now.monotonic - age, control->now.wall - age};
    (void)format_into(failure->text, sizeof(failure->text), "rank %d on %s %s", rank,
                      control->job.ranks[rank].place->host, what ? what : "failed");
}

static void fail_by_exit(struct control *control, int rank, const struct engine_exit *exit)
{
    const struct failure *first = &control->job.first;
    struct failure failure = {.blame = exit->blame,
                              .reason = exit->blame == BLAME_UNSTARTED ? "startup" : "engine",
                              .exit_code = exit->code,
                              .signal = exit->signal,
                              .has_words = exit->has_words,
                              .aborted = exit->aborted,
                              .of_command = exit->blame == BLAME_OWN && exit->of_command};
    /* Its traceback may be one that it had handled, which says nothing against another's crash. */
    bool may_be_handled = exit->late && first->rank >= 0 && !first->has_words;

    if (exit->blame == BLAME_TOLD)
        failure.blame = exit->waited ? BLAME_PEER : BLAME_OWN;
    /* The watcher's TERM is not the rank's failure, and Python ends with 1 after a traceback. */
    if (exit->blame == BLAME_DYING || !exit->code) {
        failure.exit_code = 1;
        failure.signal = 0;
    }
    describe(control, rank, may_be_handled ? 0 : earlier(later(exit->age, 0), HOUR), exit->what,
             &failure);
    verdict_quote(&exit->words, &failure.words);
    failures_consider(control, &failure);
}

void failures_handle_exit(struct control *control, int rank, const struct engine_exit *exit)
{
    struct job_state *job = &control->job;
    struct rank_record *record = &job->ranks[rank];
    /* It has answered the signal with a status of its own, which may yet prove a failure. */
    bool is_odd = exit->blame == BLAME_TOLD && exit->words.of_stderr && job->outside_signal &&
                  job->first.rank < 0;

    phase_move_rank(control, record, RANK_EXITED);
    record->blame = exit->blame;
    record->exit_code = exit->code;
    record->signal = exit->signal;
    record->unhandled = exit->unhandled;
    record->obeyed = exit->blame == BLAME_TOLD && !exit->waited;
    record->peak_memory = exit->memory;
    record->ended = control->now.wall;
    if (exit->blame != BLAME_TOLD) {
        record->waited = exit->waited;
        record->timed_out = exit->blame == BLAME_TIMEOUT;
        replace_string(&record->detail, exit->detail);
    }
    job->beyond_restart |= exit->blame == BLAME_UNSTARTED;
    if (exit->blame < BLAME_TOLD || is_odd)
        fail_by_exit(control, rank, exit);
}

void failures_lose_rank(struct control *control, int rank, int exit_code, const char *what)
{
    struct rank_record *record = &control->job.ranks[rank];
    char warning[1024];

    if (record->lost)
        return;
    record->lost = control->job.beyond_restart = true;
    control->job.lost++;
    phase_move_rank(control, record, RANK_CLEAR);
    if (record->blame == BLAME_NONE) {
        (void)format_into(warning, sizeof(warning),
                          "the job goes on, but cannot be restarted in place: this rank of %s had "
                          "ended with 0, and then %s",
                          record->place->host, what);
        action_warn(control, rank, warning);
        return;
    }
    struct failure failure = {.blame = BLAME_OWN, .reason = "node_lost", .exit_code = exit_code};
    describe(control, rank, 0, what, &failure);
    failures_consider(control, &failure);
}

void failures_give_up_on_start(struct control *control, int64_t waited)
{
    struct failure failure = {
        .blame = BLAME_UNSTARTED, .reason = "startup", .exit_code = STATUS_DEADLINE};
    char what[256];
    int rank = 0;

    while (control->job.ranks[rank].stage != RANK_STARTING)
        rank++;
    (void)format_into(
        what, sizeof(what),
        "cannot start: its watcher has not answered for %s; check that node's kernel log",
        format_duration(waited).text);
    describe(control, rank, 0, what, &failure);
    control->job.beyond_restart = true;
    failures_consider(control, &failure);
}

void failures_give_up_on_stop(struct control *control)
{
    for (int rank = 0; rank < control->job.size; rank++) {
        if (control->job.ranks[rank].stage != RANK_CLEAR)
            failures_lose_rank(
                control, rank, STATUS_DEADLINE,
                "was lost: its node does not answer; check the node's network and kernel log");
    }
}

void failures_handle_signal(struct control *control, int number)
{
    const struct watch_options *options = control->settings.options;
    struct job_state *job = &control->job;
    bool warns = watch_is_warning(options, number);
    int64_t save_time = watch_checkpoint_timeout(options);
    bool stopping = control->phase == PHASE_STOPPING;
    bool just_stopped = stopping && control->now.monotonic - control->stopping.since <= GATHER_TIME;

    /* The job has finished, and not because the engines had the signal a moment sooner. */
    if (stopping && !just_stopped && job->first.rank < 0 && !job->outside_signal)
        return;
    /* Only a request to end comes on top of a warning, or a TERM, which may be one. */
    if (job->outside_signal &&
        (!job->warned || number == job->outside_signal || (warns && number != SIGTERM)))
        return;
    if (control->now.monotonic - job->aside.at > TERM_WINDOW)
        job->aside.failure.rank = -1;
    bool is_first = !job->outside_signal;
    if (is_first)
        control->signalled = control->now;
    control->stopping.save_by =
        earlier(control->stopping.save_by, control->now.monotonic + save_time);
    if (warns && number != SIGTERM)
        job->warned_by = number;
    job->outside_signal = number;
    job->warned = warns;
    job->has_slurm_answer = !interruption_may_be_slurms(job);
    if (job->has_slurm_answer)
        job->cause = CAUSE_SIGNAL;
    else
        action_add(control, ACTION_ASK_SLURM);
    control->reporting.is_stale = true;
    if (control->phase < PHASE_STOPPING || (just_stopped && may_be_of_signal(&job->first))) {
        set_aside(control, &job->surest);
        job->first.rank = job->surest.rank = -1;
        control->timers[TIMER_PROVISIONAL] = NEVER;
    }
    stop_send(control);
    if (control->phase >= PHASE_STOPPING)
        return;
    phase_enter(control, PHASE_SIGNALLED,
                warns ? control->stopping.save_by - control->now.monotonic
                      : watch_cancel_timeout(options, control->settings.grace));
    action_send(control, (struct message){.type = MESSAGE_FORWARD_SIGNAL, .signal = number});
    if (warns && is_first)
        action_log(control, "warned by %s; the ranks have %s to end (--checkpoint-timeout)",
                   signal_name(number).text, format_duration(save_time).text);
}
