#include "control/interruption.h"

#include "util/number.h"
#include "util/text.h"

enum {
    /* Slurm looks at its time limits twice a minute. */
    SLURM_SLACK = 30 * SECOND,
    /* A warning this much earlier than needed is still taken to be of the time limit. */
    LEAD_SLACK = 5 * MINUTE,
};

bool interruption_may_be_slurms(const struct job_state *job)
{
    return job->warned || job->outside_signal == SIGTERM;
}

/* How long before the time limit the warning must come, in whole minutes. */
static int64_t lead_of(const struct control_settings *settings)
{
    int64_t needed = watch_checkpoint_timeout(settings->options) + settings->grace + SLURM_SLACK;

    return (needed + MINUTE - 1) / MINUTE * MINUTE;
}

/* The signal of --requeue-on that sbatch's --signal is best given, or 0. */
static int best_warning(const struct watch_options *options)
{
    static const int best_first[] = {SIGUSR1, SIGUSR2, SIGURG, SIGXCPU, SIGHUP, SIGINT, SIGTERM};

    for (size_t i = 0; i < COUNT_OF(best_first); i++) {
        if (watch_is_warning(options, best_first[i]))
            return best_first[i];
    }
    return 0;
}

/* As in "#SBATCH --signal=USR1@180". */
static void add_sbatch_line(const struct control *control, int number, struct text *text)
{
    text_add(text, "\n  #SBATCH --signal=%s@%d", signal_name(number).text + sizeof("SIG") - 1,
             (int)(lead_of(&control->settings) / SECOND));
}

static void explain_time_limit(const struct control *control, const struct slurm_answer *answer,
                               struct text *text)
{
    const struct job_state *job = &control->job;
    int warning = best_warning(control->settings.options);

    if (answer->job != SLURM_ENDING)
        text_add(text, "the step ran out of time (srun --time), of which Slurm gives no warning; "
                       "give the limit to the job instead, with");
    else if (job->warned_by)
        text_add(text,
                 "the job ran out of time before its ranks had ended after %s; end them sooner, "
                 "or have the warning come earlier, at least",
                 signal_name(job->warned_by).text);
    else if (job->passed_on)
        text_add(text,
                 "the job ran out of time. It was warned by %s, which --requeue-on does not name; "
                 "to be requeued, add it there",
                 signal_name(job->passed_on).text);
    else
        text_add(text,
                 "the job ran out of time, and was never warned. To save and be requeued in time, "
                 "it needs %sthis line in its batch script, without B:",
                 warning ? "" : "rankup --requeue-on USR1,TERM, and ");
    if (answer->job != SLURM_ENDING || job->warned_by || !job->passed_on)
        add_sbatch_line(control,
                        job->warned_by ? job->warned_by
                        : warning      ? warning
                                       : SIGUSR1,
                        text);
}

static void explain(struct control *control, const struct slurm_answer *answer)
{
    bool is_ending = answer->job == SLURM_ENDING;
    struct text text = {0};

    if (answer->cause == CAUSE_TIME_LIMIT) {
        explain_time_limit(control, answer, &text);
    } else if (signals_have(PURE_WARNINGS, answer->batch_signal)) {
        text_add(&text,
                 "the batch script has died of %s, and so ended the job. --signal=B:... warns only "
                 "the script; to warn the ranks, write it without B:",
                 signal_name(answer->batch_signal).text);
        add_sbatch_line(control, answer->batch_signal, &text);
    } else if (answer->cause == CAUSE_PREEMPTION && !is_ending && !control->job.warned) {
        text_add(&text, "the job is preempted, and its grace time has begun with SIGTERM; to use "
                        "that time and be requeued, give --requeue-on USR1,TERM");
    }
    if (text.length && !control->job.is_explained)
        action_log(control, "%s", text_view(&text));
    control->job.is_explained |= text.length > 0;
    text_free(&text);
}

static enum cause cause_of(const struct control *control, const struct slurm_answer *answer)
{
    const struct job_state *job = &control->job;
    bool is_near_limit = answer->time_left <= lead_of(&control->settings) + LEAD_SLACK;

    if (answer->cause != CAUSE_UNKNOWN)
        return answer->cause;
    /* The first answer was the nearest to the signal. */
    if (job->cause != CAUSE_UNKNOWN || answer->job == SLURM_UNKNOWN)
        return job->cause;
    return answer->job == SLURM_RUNNING && job->warned && is_near_limit ? CAUSE_TIME_LIMIT
                                                                        : CAUSE_SIGNAL;
}

void interruption_handle_answer(struct control *control, const struct slurm_answer *answer)
{
    struct job_state *job = &control->job;

    job->slurm = answer->job;
    job->has_slurm_answer = true;
    job->cause = cause_of(control, answer);
    control->reporting.is_stale = true;
    if (job->warned && !job->warned_by && answer->job != SLURM_ENDING &&
        answer->cause != CAUSE_TIME_LIMIT)
        job->warned_by = job->outside_signal;
    explain(control, answer);
    if (!job->warned || answer->job != SLURM_ENDING)
        return;
    job->warned = false;
    if (answer->is_requeued)
        action_log(control, "Slurm is ending the job, and has requeued it itself");
    else
        action_log(control, "the job is not requeued, since Slurm is ending it");
}

void interruption_log_unheeded(struct control *control)
{
    const struct job_state *job = &control->job;

    if (job->passed_on && job->first.exit_code == 128 + job->passed_on)
        action_log(control,
                   "%s came from outside. If it warns of the time limit, add it to --requeue-on, "
                   "and give the program a handler that saves",
                   signal_name(job->passed_on).text);
}
