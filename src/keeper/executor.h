/* Runs the controller: gives it events and the time, and carries out its actions. It never waits.
 */
#ifndef RANKUP_KEEPER_EXECUTOR_H
#define RANKUP_KEEPER_EXECUTOR_H

#include "control/control.h"
#include "keeper/keeper.h"
#include "proc/task.h"

/* What the executor needs of the head. */
struct executor_host {
    void (*send_all)(void *context, const struct message *message);
    /* Has EVENT_RENEWED follow, after this call has returned. */
    void (*renew)(void *context);
    /* Whether the job's processes on this node are stopped. */
    bool (*is_suspended)(void *context);
    void *context;
};

enum executor_task { TASK_CHECKPOINT, TASK_SLURM, TASK_REPORT, TASK_REQUEUE, EXECUTOR_TASKS };

struct executor {
    struct executor_host host;
    struct control *control;
    struct rank_place *places;
    json_t *rows;
    const char *resume_marker;
    const char *report, *resume_pattern;
    /* Call executor_serve when the fd of one is readable. */
    struct task tasks[EXECUTOR_TASKS];
    bool is_awaited[EXECUTOR_TASKS];
};

/* job is borrowed. rows has an object for each rank, with its rank, node_rank and host. */
struct executor *executor_open(const struct executor_host *host,
                               const struct keeper_settings *settings, const struct job_info *job,
                               json_t *rows, struct error *err);
void executor_handle(struct executor *executor, const struct event *event);
/* Call it also after the above, and at control_deadline. */
void executor_serve(struct executor *executor);
/* NULL is fine. */
void executor_close(struct executor *executor);

#endif
