/* Takes each event to its handler, and one attempt to the next. */
#include "control/control.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "control/failures.h"
#include "control/finalize.h"
#include "control/inquiry.h"
#include "control/interruption.h"
#include "control/report.h"
#include "control/resuming.h"
#include "control/stall.h"
#include "control/stop.h"
#include "control/verdict.h"
#include "util/memory.h"

enum { PREPARE_TIMEOUT = 2 * MINUTE };

/* Beyond a watcher's own waits: for the last attempt's reader, --check and the file system. */
static int64_t start_timeout(const struct control *control)
{
    return READER_TIMEOUT + 2 * control->settings.start_timeout + MINUTE;
}

static void forget_ranks(struct job_state *job)
{
    for (struct rank_record *record = job->ranks; record < job->ranks + job->size; record++) {
        message_release(record->answer);
        message_release(record->last_wait);
        free(record->detail);
        *record = (struct rank_record){
            .place = record->place, .next_on_node = record->next_on_node, .blame = BLAME_TOLD};
    }
    json_decref(job->diagnosis);
    job->diagnosis = NULL;
}

static void begin_attempt(struct control *control, const char *resume, int64_t stamp)
{
    struct job_state *job = &control->job;

    phase_enter(control, PHASE_RUNNING, start_timeout(control));
    forget_ranks(job);
    memset(job->at_stage, 0, sizeof(job->at_stage));
    job->at_stage[RANK_STARTING] = job->size;
    replace_string(&job->resume, resume);
    job->attempt_started = control->now.wall;
    job->attempt_ended = 0;
    job->passed_on = 0;
    job->first.rank = job->surest.rank = -1;
    control->resuming.attempt_began = control->now.monotonic;
    control->resuming.stamp = stamp;
    free(control->stopping.awaited);
    control->stopping = (struct stopping){.save_by = NEVER};
    control->inquiry = (struct inquiry){.serial = control->inquiry.serial};
    json_decref(control->stall.places);
    control->stall = (struct stall){.places = json_object()};
}

struct control *control_open(const struct control_settings *settings,
                             const struct rank_place *places, int size, struct instant now)
{
    struct control *control = allocate(1, sizeof(*control));
    struct job_state *job = &control->job;

    control->settings = *settings;
    control->now = now;
    control->timers[TIMER_WRITER] = NEVER;
    control->warnings_logged = json_object();
    control->first_on_node = allocate((size_t)size, sizeof(int));
    job->ids = settings->ids;
    job->size = size;
    job->attempt = settings->options->first_attempt;
    job->ranks = allocate((size_t)size, sizeof(*job->ranks));
    job->aside.failure.rank = -1;
    job->earlier_attempts = json_array();
    for (int node = 0; node < size; node++)
        control->first_on_node[node] = -1;
    for (int rank = size; rank-- > 0;) {
        job->ranks[rank].place = &places[rank];
        job->ranks[rank].next_on_node = control->first_on_node[places[rank].node];
        control->first_on_node[places[rank].node] = rank;
    }
    begin_attempt(control, settings->resume, settings->resume_stamp);
    return control;
}

static void forget_preparations(struct preparing *preparing)
{
    free(preparing->nccl_id);
    free(preparing->nccl_problem);
    free(preparing->checkpoint);
    strlist_free(&preparing->notes);
    *preparing = (struct preparing){0};
}

void control_close(struct control *control)
{
    if (!control)
        return;
    forget_ranks(&control->job);
    forget_preparations(&control->preparing);
    free(control->job.ranks);
    free(control->job.resume);
    free(control->job.rejected);
    free(control->resuming.last);
    free(control->stopping.awaited);
    json_decref(control->job.earlier_attempts);
    json_decref(control->warnings_logged);
    json_decref(control->stall.places);
    free(control->first_on_node);
    free(control);
}

static void prepare_restart(struct control *control)
{
    phase_enter(control, PHASE_PREPARING, PREPARE_TIMEOUT);
    control->job.attempt_ended = control->now.wall;
    forget_preparations(&control->preparing);
    resuming_note_failure(control);
    action_add(control, ACTION_RENEW);
    if (control->settings.resume_pattern)
        action_add(control, ACTION_FIND_CHECKPOINT);
    else
        control->preparing.has_checkpoint = true;
}

static void restart(struct control *control)
{
    const struct preparing *prepared = &control->preparing;
    const char *resume = prepared->checkpoint;
    struct job_state *job = &control->job;

    finalize_log_failure(control);
    job->aside = (struct set_aside){job->first, control->now.monotonic, .is_sure = true};
    (void)json_array_append_new(job->earlier_attempts, report_of_attempt(job));
    job->attempt++;
    begin_attempt(control, resume, prepared->stamp);
    for (size_t i = 0; i < prepared->notes.count; i++)
        action_log(control, "%s", prepared->notes.items[i]);
    resuming_log_restart(control);
    if (prepared->nccl_problem)
        action_log(control, "warning: this attempt gets no NCCL id: %s", prepared->nccl_problem);
    action_send(control,
                (struct message){.type = MESSAGE_RESTART,
                                 .restart = {prepared->nccl_id, prepared->nccl_version, resume}});
}

static void handle_preparation(struct control *control, const struct event *event)
{
    struct preparing *preparing = &control->preparing;

    if (control->phase != PHASE_PREPARING)
        return;
    if (event->type == EVENT_RENEWED) {
        preparing->has_nccl = true;
        preparing->nccl_version = event->renewed.nccl_version;
        replace_string(&preparing->nccl_id, event->renewed.nccl_id);
        replace_string(&preparing->nccl_problem, event->problem);
    } else if (event->problem) {
        action_log(control, "cannot restart the job: %s", event->problem);
        finalize_begin(control);
        return;
    } else {
        preparing->has_checkpoint = true;
        preparing->stamp = event->checkpoint.stamp;
        replace_string(&preparing->checkpoint, event->checkpoint.path);
        strlist_add_all(&preparing->notes, event->checkpoint.notes.items);
    }
    if (preparing->has_nccl && preparing->has_checkpoint)
        restart(control);
}

static void give_up_on_preparations(struct control *control)
{
    struct event late = {.type = EVENT_RENEWED, .problem = "libnccl does not load in time"};

    if (!control->preparing.has_checkpoint)
        late = (struct event){.type = EVENT_CHECKPOINT_FOUND,
                              .problem = "the file system has not listed the checkpoints of "
                                         "--resume in 2m; check its mount on rank 0's node"};
    handle_preparation(control, &late);
}

static void handle_start(struct control *control, struct rank_record *record, int pid)
{
    phase_move_rank(control, record, RANK_RUNNING);
    record->pid = pid;
    record->started = control->now.wall;
    control->reporting.is_stale |= control->job.at_stage[RANK_STARTING] == 0;
    inquiry_note_start(control);
}

static void handle_message(struct control *control, const struct message *message)
{
    struct job_state *job = &control->job;
    int rank = message->rank;

    if (rank >= job->size || job->ranks[rank].lost)
        return;
    struct rank_record *record = &job->ranks[rank];
    bool is_current = message->attempt == job->attempt;
    switch (message->type) {
    case MESSAGE_STARTED:
        if (is_current && record->stage == RANK_STARTING)
            handle_start(control, record, message->pid);
        break;
    case MESSAGE_EXITED:
        if (is_current && record->stage < RANK_EXITED)
            failures_handle_exit(control, rank, &message->exit);
        break;
    case MESSAGE_SAVING:
        if (is_current && message->checkpoint)
            stop_handle_saving(control, rank, message->checkpoint);
        break;
    case MESSAGE_PASSED_ON:
        job->passed_on = message->signal;
        break;
    case MESSAGE_SLOW_TO_DIE:
        stop_handle_slow_death(control, rank);
        break;
    case MESSAGE_CLEARED:
        if (is_current && control->phase == PHASE_STOPPING) {
            phase_move_rank(control, record, RANK_CLEAR);
            job->beyond_restart |= message->stuck;
        }
        break;
    case MESSAGE_SIGNALLED:
        failures_handle_signal(control, message->signal);
        break;
    case MESSAGE_LIVENESS:
        inquiry_handle_answer(control, message);
        break;
    case MESSAGE_STALLED:
        if (is_current)
            stall_note_wait(control);
        break;
    case MESSAGE_LAST_WAIT:
        if (is_current && !record->last_wait)
            record->last_wait = message_keep(message);
        break;
    case MESSAGE_WARNING:
        action_warn(control, rank, message->text ? message->text : "");
        break;
    case MESSAGE_RANK_LOST:
        failures_lose_rank(control, rank, 128 + SIGKILL,
                           "was lost: its watcher, the rankup process, was killed; look for an "
                           "out-of-memory kill");
        break;
    default:
        break;
    }
}

static void lose_node(struct control *control, int node, const char *why)
{
    int rank = node >= 0 && node < control->job.size ? control->first_on_node[node] : -1;
    char what[512];

    (void)format_into(what, sizeof(what),
                      "was lost with its node or the node's keeper (%s); check the node's network "
                      "and kernel log",
                      why);
    for (; rank >= 0; rank = control->job.ranks[rank].next_on_node)
        failures_lose_rank(control, rank, STATUS_DEADLINE, what);
}

static void end_phase(struct control *control)
{
    int unfinished = phase_count_unfinished(control);

    switch (control->phase) {
    case PHASE_RUNNING:
        failures_give_up_on_start(control, start_timeout(control));
        break;
    case PHASE_DIAGNOSING:
        if (failures_are_of_waiting(control))
            inquiry_for_timeouts(control);
        else
            failures_stop_ranks(control);
        break;
    case PHASE_SIGNALLED:
        if (control->job.warned)
            action_log(control, "%d rank%s did not end in time (--checkpoint-timeout)", unfinished,
                       plural(unfinished));
        failures_stop_ranks(control);
        break;
    case PHASE_STOPPING:
        failures_give_up_on_stop(control);
        break;
    case PHASE_PREPARING:
        give_up_on_preparations(control);
        break;
    case PHASE_REQUEUEING:
        finalize_handle_requeue(control, "scontrol does not answer");
        break;
    case PHASE_LISTING:
        finalize_handle_listing(control, NULL);
        break;
    default:
        finalize_handle_slurm(control, &(struct slurm_answer){.job = SLURM_UNKNOWN});
    }
}

static void fire_timers(struct control *control)
{
    static void (*const handlers[TIMERS])(struct control *) = {
        [TIMER_PHASE] = end_phase,
        [TIMER_PROVISIONAL] = finalize_log_provisional,
        [TIMER_SILENCE] = inquiry_for_silence,
        [TIMER_STALL] = inquiry_for_stall,
        [TIMER_LIVENESS] = inquiry_evaluate,
        [TIMER_SAVE] = stop_handle_timer,
        [TIMER_WRITER] = finalize_give_up_on_report};

    for (int timer = 0; timer < TIMERS; timer++) {
        if (control->now.monotonic < control->timers[timer])
            continue;
        control->timers[timer] = NEVER;
        handlers[timer](control);
    }
}

static void handle_event(struct control *control, const struct event *event)
{
    bool is_open = control->phase <= PHASE_PREPARING;

    switch (event->type) {
    case EVENT_MESSAGE:
        if (is_open)
            handle_message(control, event->message);
        break;
    case EVENT_NODE_LOST:
        if (is_open)
            lose_node(control, event->node, event->problem);
        break;
    case EVENT_TIMER:
        fire_timers(control);
        break;
    case EVENT_RENEWED:
        handle_preparation(control, event);
        break;
    case EVENT_CHECKPOINT_FOUND:
        if (control->phase == PHASE_LISTING)
            finalize_handle_listing(control, event->problem ? NULL : &event->checkpoint);
        else
            handle_preparation(control, event);
        break;
    case EVENT_SAVE_FOUND:
        stop_handle_look(control, event->problem ? NULL : event->save);
        break;
    case EVENT_SLURM_ANSWERED:
        if (is_open || control->phase == PHASE_LISTING)
            interruption_handle_answer(control, &event->slurm);
        else if (control->phase == PHASE_ASKING_SLURM)
            finalize_handle_slurm(control, &event->slurm);
        break;
    case EVENT_REPORT_WRITTEN:
        finalize_handle_report(control, event->problem);
        break;
    case EVENT_REQUEUED:
        if (control->phase == PHASE_REQUEUEING)
            finalize_handle_requeue(control, event->problem);
    }
}

/* Moves on to the phase that the ranks' stages call for. */
static void advance(struct control *control)
{
    struct job_state *job = &control->job;
    /* A signal that has killed all engines may be about to reach the watchers too. */
    bool awaits_signal =
        job->first.rank >= 0 && job->first.blame == BLAME_OWN && verdict_is_doubtful(&job->first);

    if (control->phase == PHASE_RUNNING && job->at_stage[RANK_STARTING] == 0)
        control->timers[TIMER_PHASE] = NEVER;
    if (phase_count_unfinished(control) == 0 && !awaits_signal)
        failures_stop_ranks(control);
    if (phase_count_unfinished(control) == 0)
        stop_send(control);
    if (control->phase > PHASE_PREPARING)
        return;
    job->will_restart = !job->outside_signal &&
                        verdict_allows_restart(job, watch_last_attempt(control->settings.options));
    if (control->phase < PHASE_STOPPING || job->at_stage[RANK_CLEAR] < job->size)
        return;
    if (!job->will_restart)
        finalize_begin(control);
    else if (control->phase == PHASE_STOPPING)
        prepare_restart(control);
}

void control_step(struct control *control, const struct event *event, struct instant now,
                  struct actions *out)
{
    if (control->phase == PHASE_DONE)
        return;
    control->now = now;
    control->out = out;
    handle_event(control, event);
    advance(control);
    finalize_update_report(control);
}

int64_t control_deadline(const struct control *control)
{
    int64_t next = finalize_report_due(control);

    for (int timer = 0; timer < TIMERS && control->phase != PHASE_DONE; timer++)
        next = earlier(next, control->timers[timer]);
    return next;
}

const struct job_state *control_job(const struct control *control)
{
    return &control->job;
}

bool control_is_done(const struct control *control)
{
    return control->phase == PHASE_DONE;
}

void actions_free(struct actions *actions)
{
    for (size_t i = 0; i < actions->count; i++)
        free(actions->items[i].text);
    free(actions->items);
    *actions = (struct actions){0};
}
