/* The controller's input and output. Slow work is an action whose result is an event. */
#ifndef RANKUP_CONTROL_EVENTS_H
#define RANKUP_CONTROL_EVENTS_H

#include "proto/watch.h"

struct instant {
    int64_t monotonic; /* see clock_now */
    int64_t wall;      /* see clock_wall */
};

enum slurm_state {
    SLURM_UNKNOWN,
    SLURM_ABSENT, /* it is not the launcher */
    SLURM_RUNNING,
    SLURM_ENDING, /* as after scancel, or at a time limit */
};

enum event_type {
    EVENT_MESSAGE,
    EVENT_NODE_LOST,
    EVENT_TIMER, /* control_deadline has come */
    EVENT_RENEWED,
    EVENT_CHECKPOINT_FOUND,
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
        bool suspended;         /* timer: the job's processes are stopped */
        struct restart renewed; /* without resume */
        const char *checkpoint; /* NULL if none matches */
        enum slurm_state slurm;
    };
};

enum action_type {
    ACTION_SEND, /* to all watchers */
    ACTION_LOG,
    ACTION_RENEW, /* the stores and the NCCL id, for a restart */
    ACTION_FIND_CHECKPOINT,
    ACTION_ASK_JOB_STATE,
    ACTION_ASK_STEP_STATE,
    ACTION_WRITE_REPORT, /* of control_job, in place of one that is still being written */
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
