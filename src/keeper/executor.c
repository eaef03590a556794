#include "keeper/executor.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "control/report.h"
#include "engine/checkpoint.h"
#include "keeper/slurm.h"
#include "report/report_file.h"
#include "util/file.h"
#include "util/json.h"
#include "util/log.h"
#include "util/memory.h"

static struct instant instant_now(struct executor *executor)
{
    return (struct instant){job_clock_read(&executor->clock, clock_now()), clock_wall()};
}

static int read_places(struct executor *executor, struct error *err)
{
    size_t size = json_array_size(executor->rows);

    executor->places = allocate(size, sizeof(*executor->places));
    for (size_t i = 0; i < size; i++) {
        const json_t *row = json_array_get(executor->rows, i);
        size_t rank = (size_t)number_in(row, "rank"), node = (size_t)number_in(row, "node_rank");
        if (rank >= size || executor->places[rank].row || node >= size || !string_in(row, "host"))
            return fail(err, "the ranks do not add up to a job; use one rankup on all nodes");
        executor->places[rank] = (struct rank_place){(int)node, string_in(row, "host"), row};
    }
    return 0;
}

/* The tasks below write their result, or after a failure its reason, and exit with 0 or 1. */
static int answer(int fd, int result, const char *value, const struct error *err)
{
    const char *text = result < 0 ? err->text : value ? value : "";

    return fd_write_all(fd, text, strlen(text)) < 0 || result < 0;
}

static int find_checkpoint(void *argument, int fd)
{
    const struct executor *executor = argument;
    const struct job_state *job = control_job(executor->control);
    struct resume_query query = executor->resume;
    struct checkpoint_choice choice;
    struct error err;

    query.rejected = job->rejected;
    query.rejected_count = job->rejected_count;
    int result = resume_pick(&query, &choice, &err);
    return answer(fd, result, json_dumps(schema_pack(checkpoint_choice_fields, &choice), 0), &err);
}

static int find_save(void *argument, int fd)
{
    const struct resume_query *resume = &((struct executor *)argument)->resume;

    return answer(fd, 0, checkpoint_find_unfinished(resume->pattern, resume->marker), NULL);
}

static int write_report(void *argument, int fd)
{
    const struct executor *executor = argument;
    struct error err;
    int result =
        report_write(executor->report, report_of_job(control_job(executor->control)), &err);

    return answer(fd, result, NULL, &err);
}

static int requeue(void *argument, int fd)
{
    struct error err;

    (void)argument;
    return answer(fd, slurm_requeue_job(&err), NULL, &err);
}

static int ask_slurm(void *argument, int fd)
{
    const struct slurm_answer slurm = slurm_ask();

    (void)argument;
    return fd_write_all(fd, (const char *)&slurm, sizeof(slurm)) < 0;
}

static void start_task(struct executor *executor, enum task_kind kind, int (*run)(void *, int))
{
    struct task *task = &executor->tasks[kind].task;
    struct trigger *trigger = &executor->tasks[kind].trigger;
    struct error err;

    trigger_cancel(trigger);
    if (task_start(task, run, executor, &err) == 0) {
        trigger_on_input(trigger, task->fd);
        return;
    }
    if (kind == TASK_REPORT)
        text_add(&task->output, "the report %s may not be written: ", executor->report);
    text_add(&task->output, "%s", err.text);
    /* read_task takes it for a task that has failed. */
    trigger_at(trigger, 0);
}

static void execute(struct executor *executor, const struct action *action)
{
    switch (action->type) {
    case ACTION_SEND:
        executor->host.send_all(executor->host.context, &action->message);
        break;
    case ACTION_LOG:
        log_message("%s", action->text);
        break;
    case ACTION_RENEW:
        executor->host.renew(executor->host.context);
        break;
    case ACTION_FIND_CHECKPOINT:
        start_task(executor, TASK_CHECKPOINT, find_checkpoint);
        break;
    case ACTION_FIND_SAVE:
        start_task(executor, TASK_SAVE, find_save);
        break;
    case ACTION_ASK_SLURM:
        start_task(executor, TASK_SLURM, ask_slurm);
        break;
    case ACTION_WRITE_REPORT:
        start_task(executor, TASK_REPORT, write_report);
        break;
    case ACTION_REQUEUE:
        start_task(executor, TASK_REQUEUE, requeue);
    }
}

static void set_timer(struct executor *executor)
{
    trigger_at(
        &executor->timer,
        job_clock_next_tick(&executor->clock, control_deadline(executor->control), clock_now()));
}

void executor_handle(struct executor *executor, const struct event *event)
{
    struct actions actions = {0};

    if (event->type == EVENT_MESSAGE)
        job_clock_hear(&executor->clock, clock_now());
    control_step(executor->control, event, instant_now(executor), &actions);
    for (size_t i = 0; i < actions.count; i++)
        execute(executor, &actions.items[i]);
    actions_free(&actions);
    set_timer(executor);
}

static void handle_checkpoint(struct executor *executor, struct event *event, const char *output)
{
    json_t *json = json_loads(output, 0, NULL);
    struct error malformed;

    if (schema_parse(checkpoint_choice_fields, json, &event->checkpoint, &malformed) < 0)
        event->problem = malformed.text;
    executor_handle(executor, event);
    strlist_free(&event->checkpoint.notes);
    json_decref(json);
}

static void read_task(void *context)
{
    static const enum event_type results[] = {[TASK_CHECKPOINT] = EVENT_CHECKPOINT_FOUND,
                                              [TASK_SAVE] = EVENT_SAVE_FOUND,
                                              [TASK_SLURM] = EVENT_SLURM_ANSWERED,
                                              [TASK_REPORT] = EVENT_REPORT_WRITTEN,
                                              [TASK_REQUEUE] = EVENT_REQUEUED};
    struct executor_task *slot = context;
    struct executor *executor = slot->executor;
    ptrdiff_t kind = slot - executor->tasks;

    if (!trigger_read_task(&slot->trigger, &slot->task))
        return;
    struct task task = slot->task;
    const char *output = task.output.length ? task.output.data : NULL;
    struct event event = {.type = results[kind], .checkpoint = {0}};

    /* The event may start the next task of this kind. */
    slot->task = TASK_NONE;
    if (task_finish(&task) != 0)
        event.problem = output ? output : "a child of the keeper died";
    else if (kind == TASK_SLURM && output && task.output.length == sizeof(event.slurm))
        memcpy(&event.slurm, output, sizeof(event.slurm));
    else if (kind == TASK_SAVE)
        event.save = output;
    if (kind == TASK_CHECKPOINT && !event.problem)
        handle_checkpoint(executor, &event, text_view(&task.output));
    else
        executor_handle(executor, &event);
    task_cancel(&task);
}

static void handle_timer(void *context)
{
    struct executor *executor = context;
    const struct executor_host *host = &executor->host;

    /* The controller's own inquiries have serials from 1, so it ignores the answers. */
    if (job_clock_tick(&executor->clock, host->are_stopped(host->context), clock_now()))
        host->send_all(host->context, &(struct message){.type = MESSAGE_INQUIRY});
    executor_handle(executor, &(struct event){.type = EVENT_TIMER});
}

struct executor *executor_open(const struct executor_host *host,
                               const struct keeper_settings *settings, const struct job_info *job,
                               json_t *rows, struct error *err)
{
    struct executor *executor = allocate(1, sizeof(*executor));

    *executor = (struct executor){
        .host = *host,
        .rows = json_incref(rows),
        .report = job->report,
        .resume = {job->resume_pattern, settings->resume_marker, .use = job->resume_use},
        .timer = {.call = handle_timer, .context = executor}};
    for (struct executor_task *slot = executor->tasks; slot < executor->tasks + TASK_KINDS; slot++)
        *slot = (struct executor_task){executor, TASK_NONE, {.call = read_task, .context = slot}};
    if (read_places(executor, err) < 0) {
        executor_close(executor);
        return NULL;
    }
    const struct control_settings control = {.options = settings->watch,
                                             .grace = settings->grace,
                                             .start_timeout = settings->start_timeout,
                                             .ids = job->ids,
                                             .report = executor->report,
                                             .resume_pattern = job->resume_pattern,
                                             .resume = job->resume,
                                             .resume_stamp = job->resume_stamp,
                                             .resume_use = job->resume_use};
    executor->control =
        control_open(&control, executor->places, (int)json_array_size(rows), instant_now(executor));
    set_timer(executor);
    return executor;
}

void executor_close(struct executor *executor)
{
    if (!executor)
        return;
    for (int kind = 0; kind < TASK_KINDS; kind++) {
        trigger_cancel(&executor->tasks[kind].trigger);
        task_cancel(&executor->tasks[kind].task);
    }
    trigger_cancel(&executor->timer);
    control_close(executor->control);
    json_decref(executor->rows);
    free(executor->places);
    free(executor);
}
