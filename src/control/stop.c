#include "control/stop.h"

#include <string.h>

#include "util/memory.h"
#include "util/number.h"

enum {
    /* Beyond the grace. */
    CLEAR_TIMEOUT = DYING_TIMEOUT + SIGKILL_NOTICE + 15 * SECOND,
    LOOK_TIMEOUT = SECOND,
    LOOK_INTERVAL = SECOND / 5,
};

static int64_t time_to_save(const struct control *control)
{
    return later(control->stopping.save_by - control->now.monotonic, 0);
}

static void allow(struct control *control, int64_t time)
{
    int64_t *timer = &control->timers[TIMER_PHASE];

    if (control->phase == PHASE_STOPPING)
        *timer = later(*timer == NEVER ? 0 : *timer, control->now.monotonic + time + CLEAR_TIMEOUT);
}

void stop_send(struct control *control)
{
    int64_t grace = control->settings.grace;
    /* A wrapper that has died of the signal may have left its children saving. */
    int64_t wait = control->job.outside_signal ? later(time_to_save(control), grace) : 0;

    if (!control->stopping.is_held || control->phase != PHASE_STOPPING)
        return;
    control->stopping.is_held = false;
    control->timers[TIMER_SAVE] = NEVER;
    allow(control, wait + grace);
    action_send(control,
                (struct message){.type = MESSAGE_STOP, .save_time = time_to_save(control)});
}

static void look(struct control *control)
{
    control->stopping.is_looking = true;
    phase_set_timer(control, TIMER_SAVE, LOOK_TIMEOUT);
    action_add(control, ACTION_FIND_SAVE);
}

void stop_begin(struct control *control)
{
    struct stopping *stopping = &control->stopping;

    stopping->since = control->now.monotonic;
    stopping->save_by = earlier(
        stopping->save_by, stopping->since + watch_checkpoint_timeout(control->settings.options));
    stopping->is_held = true;
    if (control->settings.resume_pattern && !control->job.outside_signal &&
        phase_count_unfinished(control) > 0)
        look(control);
    else
        stop_send(control);
}

static void announce(struct control *control, int rank, const char *checkpoint)
{
    const struct duration_text limit =
        format_duration(watch_checkpoint_timeout(control->settings.options));

    if (control->stopping.is_announced)
        return;
    control->stopping.is_announced = true;
    if (rank < 0)
        action_log(control,
                   "waiting for %s, which is being written, for up to %s (--checkpoint-timeout)",
                   checkpoint, limit.text);
    else
        action_log(
            control,
            "waiting for %s, which rank %d on %s is writing, for up to %s (--checkpoint-timeout)",
            checkpoint, rank, control->job.ranks[rank].place->host, limit.text);
}

void stop_handle_look(struct control *control, const char *checkpoint)
{
    if (!control->stopping.is_held || control->phase != PHASE_STOPPING)
        return;
    control->stopping.is_looking = false;
    /* Another name means that the save has ended, and ranks that run on have begun the next. */
    if (!checkpoint || time_to_save(control) == 0 ||
        (control->stopping.awaited && strcmp(checkpoint, control->stopping.awaited) != 0)) {
        stop_send(control);
        return;
    }
    replace_string(&control->stopping.awaited, checkpoint);
    announce(control, -1, checkpoint);
    phase_set_timer(control, TIMER_SAVE, earlier(LOOK_INTERVAL, time_to_save(control)));
}

void stop_handle_timer(struct control *control)
{
    if (control->stopping.is_looking)
        stop_send(control);
    else
        look(control);
}

void stop_handle_saving(struct control *control, int rank, const char *checkpoint)
{
    announce(control, rank, checkpoint);
    if (control->phase == PHASE_STOPPING)
        allow(control, time_to_save(control) + control->settings.grace);
}

void stop_handle_slow_death(struct control *control, int rank)
{
    allow(control, SIGKILL_TIMEOUT);
    action_warn(control, rank,
                "a process is still there 10s after SIGKILL, perhaps freeing memory; it gets 1m");
}
