#include "control/resuming.h"

#include <stdlib.h>

#include "util/memory.h"
#include "util/number.h"
#include "util/text.h"

enum {
    /* Imports and the reading of a large checkpoint, with room. */
    SOON = 5 * MINUTE,
    /* Some file systems keep whole seconds. */
    TIME_RESOLUTION = SECOND,
};

static bool has_failed_soon(const struct control *control)
{
    const struct job_state *job = &control->job;

    return job->resume && job->first.rank >= 0 &&
           job->first.onset.monotonic - control->resuming.attempt_began <= SOON;
}

static bool has_failed_twice(const struct control *control)
{
    return has_failed_soon(control) && control->resuming.stamp == control->resuming.suspect;
}

void resuming_note_failure(struct control *control)
{
    struct job_state *job = &control->job;
    struct resuming *resuming = &control->resuming;

    if (has_failed_twice(control)) {
        job->rejected = must_have(
            reallocarray(job->rejected, (size_t)job->rejected_count + 1, sizeof(*job->rejected)));
        job->rejected[job->rejected_count++] = resuming->stamp;
    }
    resuming->suspect = has_failed_soon(control) ? resuming->stamp : 0;
}

void resuming_log_restart(struct control *control)
{
    const struct control_settings *settings = &control->settings;
    const struct job_state *job = &control->job;
    bool is_offered = job->resume && settings->resume_use == RESUME_OFFERED;

    action_log(control, "restarting (%d of %d)%s%s%s",
               job->attempt - settings->options->first_attempt, settings->options->restarts,
               is_offered    ? ", and offering "
               : job->resume ? " from "
                             : "",
               job->resume ? job->resume : "", is_offered ? " in RANKUP_RESUME" : "");
    if (settings->resume_pattern && !job->resume)
        action_log(control,
                   "warning: nothing matches --resume %s, so the job starts from the beginning; "
                   "check the pattern, and save checkpoints sooner",
                   settings->resume_pattern);
}

void resuming_log_suspicion(struct control *control)
{
    const struct job_state *job = &control->job;
    bool is_earliest =
        job->rejected_count && job->rejected[job->rejected_count - 1] == control->resuming.stamp;

    if (has_failed_twice(control) && !is_earliest)
        action_log(control,
                   "the last two attempts failed soon after starting from %s; if it is torn, move "
                   "it away, or allow more --restarts to fall back on an earlier one",
                   control->job.resume);
}

void resuming_note_last(struct control *control, const struct checkpoint_choice *last)
{
    struct resuming *resuming = &control->resuming;

    replace_string(&resuming->last, last->path);
    resuming->last_age = control->signalled.wall - last->written_at;
    resuming->lacks_new =
        !last->path || last->stamp == resuming->stamp || resuming->last_age > TIME_RESOLUTION;
}

static bool have_all_died_of_signal(const struct job_state *job)
{
    for (int rank = 0; rank < job->size; rank++) {
        if (!job->ranks[rank].unhandled || job->ranks[rank].signal != job->outside_signal)
            return false;
    }
    return true;
}

void resuming_log_requeue(struct control *control)
{
    const struct resuming *resuming = &control->resuming;
    const struct signal_text warning = signal_name(control->job.outside_signal);
    bool have_died = have_all_died_of_signal(&control->job);
    struct text text = {0};

    if (!resuming->lacks_new && !have_died)
        return;
    text_add(&text, "warning: the job is requeued, but no new checkpoint %s since %s",
             resuming->lacks_new ? "has appeared" : "is likely to have appeared", warning.text);
    if (have_died)
        text_add(&text, ", of which every rank died");
    if (resuming->last)
        text_add(&text, ". The last is %s, from %s before it", resuming->last,
                 format_duration(later(resuming->last_age, 0) / SECOND * SECOND).text);
    else if (resuming->lacks_new)
        text_add(&text, ". Nothing matches --resume, so the next run starts from the beginning");
    action_log(control, "%s; give the program a handler that saves on %s, and then exits",
               text_view(&text), warning.text);
    text_free(&text);
}
