/* Runs the controller: gives it events and the time, and carries out its actions. Never waits. */
#ifndef RANKUP_KEEPER_EXECUTOR_H
#define RANKUP_KEEPER_EXECUTOR_H

#include "control/control.h"
#include "engine/resume.h"
#include "keeper/job_clock.h"
#include "keeper/keeper_config.h"
#include "keeper/loop.h"
#include "proc/task.h"

/* What the executor needs of the head. */
struct executor_host {
    void (*send_all)(void *context, const struct message *message);
    /* Has EVENT_RENEWED follow, after this call has returned. */
    void (*renew)(void *context);
    /* Whether this node's watchers are all stopped. */
    bool (*are_stopped)(void *context);
    void *context;
};

enum task_kind { TASK_CHECKPOINT, TASK_SAVE, TASK_SLURM, TASK_REPORT, TASK_REQUEUE, TASK_KINDS };

struct executor_task {
    struct executor *executor;
    struct task task;
    struct trigger trigger;
};

struct executor {
    struct executor_host host;
    struct control *control;
    struct rank_place *places;
    json_t *rows;
    struct resume_query resume;
    const char *report;
    struct job_clock clock;
    struct executor_task tasks[TASK_KINDS];
    struct trigger timer;
};

/* job is borrowed. rows has an object for each rank, with its rank, node_rank and host. */
struct executor *executor_open(const struct executor_host *host,
                               const struct keeper_settings *settings, const struct job_info *job,
                               json_t *rows, struct error *err);
void executor_handle(struct executor *executor, const struct event *event);
/* NULL is fine. */
void executor_close(struct executor *executor);

#endif
