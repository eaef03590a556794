#include "control/finalize.h"

#include <signal.h>
#include <string.h>

#include "control/interruption.h"
#include "control/resuming.h"
#include "control/verdict.h"
#include "util/signals.h"

enum {
    /* After this, a later report does not wait for the writer of an earlier one. */
    INTERIM_TIMEOUT = 2 * SECOND,
    FINAL_TIMEOUT = MINUTE,
    /* A report lists all attempts, so the pause between two grows by this with each. */
    REPORT_PAUSE = 1,
    /* Two calls of scontrol, which have time-outs of their own. */
    SLURM_TIMEOUT = 45 * SECOND,
    /* These two answers decide nothing, and only add to what is said. */
    CAUSE_TIMEOUT = 3 * SECOND,
    LISTING_TIMEOUT = 5 * SECOND,
};

void finalize_log_provisional(struct control *control)
{
    const struct failure *first = &control->job.first;
    const char *tail =
        first->words.stderr_is_stale ? first->words.of_stdout : first->words.of_stderr;
    const char *last_line = strrchr(tail, '\n') ? strrchr(tail, '\n') + 1 : tail;

    if (!first->words.stderr_is_stale && first->words.stderr_age >= OLD_WORDS)
        last_line = "";
    if (first->blame == BLAME_PEER)
        action_log(control, "ending the ranks, since one has lost a connection");
    else
        action_log(control, "ending the ranks, since %s%s%.300s", first->text,
                   *last_line ? ": " : "", last_line);
}

void finalize_log_failure(struct control *control)
{
    const struct job_state *job = &control->job;
    const char *verb = verdict_status(job) == JOB_HUNG ? "hung" : "failed";
    const char *whole = watch_name_whole(control->settings.options);
    int last = watch_last_attempt(control->settings.options);
    struct text summary = {0};

    interruption_log_unheeded(control);
    if (last && verdict_is_hopeless(job))
        text_add(&summary, "the job failed, and is not restarted, since its command is wrong: ");
    else if (job->attempt < last && !job->beyond_restart)
        text_add(&summary, "attempt %d %s: ", job->attempt, verb);
    else if (job->attempt < last)
        text_add(&summary, "the %s %s, and cannot be restarted in place: ", whole, verb);
    else
        text_add(&summary, "the %s %s: ", whole, verb);
    verdict_describe(job, &summary);
    action_log(control, "%s", text_view(&summary));
    text_free(&summary);
}

static void end_job(struct control *control)
{
    const struct job_state *job = &control->job;
    int signal_number = verdict_status(job) == JOB_CANCELLED ? job->outside_signal : 0;

    phase_enter(control, PHASE_DONE, NEVER);
    action_send(control, (struct message){.type = MESSAGE_DONE,
                                          .done = {verdict_exit_code(job), signal_number}});
}

void finalize_handle_requeue(struct control *control, const char *problem)
{
    if (problem)
        action_log(control, "cannot requeue: %s. The status is %d, so that the batch script can",
                   problem, STATUS_REQUEUE);
    end_job(control);
}

static void requeue(struct control *control)
{
    resuming_log_requeue(control);
    action_log(control, "requeueing the job");
    phase_enter(control, PHASE_REQUEUEING, SLURM_TIMEOUT);
    /* scontrol would bring even a cancelled job back. */
    if (control->job.outside_signal == SIGTERM && control->job.slurm == SLURM_UNKNOWN)
        finalize_handle_requeue(control,
                                "without an answer from scontrol, this TERM may be scancel's");
    else
        action_add(control, ACTION_REQUEUE);
}

/* After the report, since a requeue may get the keeper killed. */
static void announce(struct control *control)
{
    static const char *const causes[CAUSES] = {[CAUSE_TIME_LIMIT] = ", at its time limit",
                                               [CAUSE_PREEMPTION] = ", for a preemption",
                                               [CAUSE_REQUEUE] = ", to be requeued"};
    const struct job_state *job = &control->job;
    enum job_status status = verdict_status(job);

    if (status == JOB_REQUEUED) {
        requeue(control);
        return;
    }
    if (status == JOB_CANCELLED) {
        action_log(control, "the job was ended by %s%s", signal_name(job->outside_signal).text,
                   causes[job->cause] ? causes[job->cause] : "");
    } else if (status != JOB_OK) {
        resuming_log_suspicion(control);
        finalize_log_failure(control);
    }
    end_job(control);
}

int64_t finalize_report_due(const struct control *control)
{
    bool may_write = control->phase <= PHASE_STOPPING || control->phase == PHASE_REPORTING;

    return control->settings.report && control->reporting.is_stale && may_write &&
                   control->timers[TIMER_WRITER] == NEVER
               ? control->reporting.not_before
               : NEVER;
}

void finalize_update_report(struct control *control)
{
    int64_t now = control->now.monotonic;
    bool is_final = control->phase == PHASE_REPORTING;

    if (now < finalize_report_due(control))
        return;
    control->reporting = (struct reporting){
        .is_final = is_final, .not_before = now + (int64_t)control->job.attempt * REPORT_PAUSE};
    phase_set_timer(control, TIMER_WRITER, is_final ? FINAL_TIMEOUT : INTERIM_TIMEOUT);
    action_add(control, ACTION_WRITE_REPORT);
}

void finalize_handle_report(struct control *control, const char *problem)
{
    control->timers[TIMER_WRITER] = NEVER;
    if (problem)
        action_log(control, "warning: %s", problem);
    if (control->phase == PHASE_REPORTING && control->reporting.is_final)
        announce(control);
}

void finalize_give_up_on_report(struct control *control)
{
    if (control->reporting.is_final)
        action_log(control,
                   "warning: the report %s may not be written; check the file system and ulimit -u",
                   control->settings.report);
    finalize_handle_report(control, NULL);
}

static void report(struct control *control)
{
    control->job.attempt_ended = control->now.wall;
    control->job.will_restart = false;
    control->reporting = (struct reporting){.is_stale = true};
    phase_enter(control, PHASE_REPORTING, NEVER);
    if (!control->settings.report)
        announce(control);
}

/* A job that would have gone on has not failed: the signal ends it. */
static bool would_restart(const struct control *control)
{
    return control->job.outside_signal &&
           verdict_allows_restart(&control->job, watch_last_attempt(control->settings.options));
}

static bool is_answer_to_term(const struct job_state *job, const struct failure *failure)
{
    for (int rank = 0; rank < job->size; rank++) {
        const struct rank_record *record = &job->ranks[rank];
        if (rank != failure->rank && record->obeyed && record->exit_code == failure->exit_code)
            return true;
    }
    return false;
}

/* From 26.05, Slurm ends the step of a failed MPI program with a TERM, while its job runs on. */
static bool may_be_term_of_failure(const struct control *control)
{
    const struct job_state *job = &control->job;
    /* A handler of TERM would be in all ranks. */
    bool stands_out = job->aside.doubtful == 1 && job->size > 1 && !job->warned &&
                      !is_answer_to_term(job, &job->aside.failure);

    return job->outside_signal == SIGTERM && (would_restart(control) || job->first.rank < 0) &&
           job->aside.failure.rank >= 0 && (job->aside.is_sure || stands_out);
}

static void decide(struct control *control, enum slurm_state step)
{
    struct job_state *job = &control->job;

    if (may_be_term_of_failure(control) &&
        (step == SLURM_RUNNING || (step == SLURM_UNKNOWN && job->aside.is_sure))) {
        job->first = job->aside.failure;
        job->beyond_restart = true;
        action_log(control,
                   "a TERM came with the failure, as when Slurm ends the step of an MPI program");
    } else if (would_restart(control)) {
        finalize_log_failure(control);
        job->first.rank = -1;
    }
    report(control);
}

void finalize_handle_slurm(struct control *control, const struct slurm_answer *answer)
{
    interruption_handle_answer(control, answer);
    decide(control, answer->step);
}

/* The answer to the signal is too old for a requeue: the job may have been cancelled since. */
static void ask_slurm(struct control *control)
{
    const struct job_state *job = &control->job;
    bool decides = job->warned || may_be_term_of_failure(control);

    if (!decides && (!job->outside_signal || job->has_slurm_answer)) {
        decide(control, SLURM_ABSENT);
        return;
    }
    phase_enter(control, PHASE_ASKING_SLURM, decides ? SLURM_TIMEOUT : CAUSE_TIMEOUT);
    if (decides)
        action_add(control, ACTION_ASK_SLURM);
}

void finalize_handle_listing(struct control *control, const struct checkpoint_choice *last)
{
    if (last)
        resuming_note_last(control, last);
    ask_slurm(control);
}

void finalize_begin(struct control *control)
{
    struct job_state *job = &control->job;

    if (would_restart(control))
        job->aside = (struct set_aside){job->first, .is_sure = true};
    if (job->warned && control->settings.resume_pattern) {
        phase_enter(control, PHASE_LISTING, LISTING_TIMEOUT);
        action_add(control, ACTION_FIND_CHECKPOINT);
    } else {
        ask_slurm(control);
    }
}
