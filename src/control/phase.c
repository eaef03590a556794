#include "control/phase.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/memory.h"

enum { WARNINGS_MAX = 100 };

void phase_set_timer(struct control *control, enum timer timer, int64_t timeout)
{
    control->timers[timer] = timeout == NEVER ? NEVER : control->now.monotonic + timeout;
}

void phase_enter(struct control *control, enum phase phase, int64_t timeout)
{
    control->phase = phase;
    for (int timer = 0; timer < TIMER_WRITER; timer++)
        control->timers[timer] = NEVER;
    phase_set_timer(control, TIMER_PHASE, timeout);
}

void phase_move_rank(struct control *control, struct rank_record *record, enum rank_stage stage)
{
    control->job.at_stage[record->stage]--;
    control->job.at_stage[stage]++;
    record->stage = stage;
}

int phase_count_unfinished(const struct control *control)
{
    return control->job.at_stage[RANK_STARTING] + control->job.at_stage[RANK_RUNNING];
}

struct action *action_add(struct control *control, enum action_type type)
{
    struct actions *out = control->out;

    out->items = must_have(reallocarray(out->items, out->count + 1, sizeof(*out->items)));
    out->items[out->count] = (struct action){.type = type};
    return &out->items[out->count++];
}

void action_send(struct control *control, struct message message)
{
    message.attempt = control->job.attempt;
    action_add(control, ACTION_SEND)->message = message;
}

void action_log(struct control *control, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    action_add(control, ACTION_LOG)->text = must_have(length < 0 ? NULL : text);
}

void action_warn(struct control *control, int rank, const char *text)
{
    if (json_object_get(control->warnings_logged, text) ||
        json_object_size(control->warnings_logged) == WARNINGS_MAX)
        return;
    (void)json_object_set_new_nocheck(control->warnings_logged, text, json_true());
    action_log(control, "warning: rank %d on %s: %s", rank, control->job.ranks[rank].place->host,
               text);
}
