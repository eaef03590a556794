/*
 * The controller's input and output. Slow work is an action whose result is an event. It takes the
 * place of any of its type that is still under way.
 */
#ifndef RANKUP_CONTROL_EVENTS_H
#define RANKUP_CONTROL_EVENTS_H

#include "proto/checkpoint.h"
#include "proto/watch.h"

struct instant {
    int64_t monotonic; /* it stands still while the job is suspended */
    int64_t wall;      /* see clock_wall */
};

enum slurm_state {
    SLURM_UNKNOWN,
    SLURM_ABSENT, /* it is not the launcher */
    SLURM_RUNNING,
    SLURM_ENDING, /* as after scancel, or at a time limit */
};

/* Why a signal has come from outside. */
enum cause {
    CAUSE_UNKNOWN,
    CAUSE_SIGNAL, /* none of the others */
    CAUSE_CANCELLATION,
    CAUSE_TIME_LIMIT,
    CAUSE_PREEMPTION,
    CAUSE_REQUEUE, /* as by scontrol requeue */
    CAUSES,
};

struct slurm_answer {
    enum slurm_state job;
    enum slurm_state step; /* the one whose PMIx the job uses; that of a preempted job is ending */
    enum cause cause;      /* unknown unless Slurm is ending or preempting either */
    int64_t time_left;     /* or NEVER */
    int batch_signal;      /* what the batch script has died of, or 0 */
    bool is_requeued;
};

enum event_type {
    EVENT_MESSAGE,
    EVENT_NODE_LOST,
    EVENT_TIMER, /* control_deadline has come */
    EVENT_RENEWED,
    EVENT_CHECKPOINT_FOUND,
    EVENT_SAVE_FOUND,
    EVENT_SLURM_ANSWERED,
    EVENT_REPORT_WRITTEN,
    EVENT_REQUEUED,
};

/* The controller copies what it keeps of the strings. */
struct event {
    enum event_type type;
    const char *problem; /* why the node was lost, or the work has failed; else NULL */
    union {
        const struct message *message;
        int node;
        struct restart renewed; /* without resume */
        struct checkpoint_choice checkpoint;
        const char *save; /* the checkpoint that may be unfinished, or NULL */
        struct slurm_answer slurm;
    };
};

enum action_type {
    ACTION_SEND, /* to all watchers */
    ACTION_LOG,
    ACTION_RENEW,           /* the stores and the NCCL id, for a restart */
    ACTION_FIND_CHECKPOINT, /* but for the rejected ones of control_job */
    ACTION_FIND_SAVE,
    ACTION_ASK_SLURM,
    ACTION_WRITE_REPORT, /* of control_job */
    ACTION_REQUEUE,
};

struct action {
    enum action_type type;
    struct message message; /* its strings last until the next step */
    char *text;             /* to log */
};

/* Starts as {0}. */
struct actions {
    struct action *items;
    size_t count;
};

#endif
