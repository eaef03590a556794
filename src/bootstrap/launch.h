/* Who started this process, as far as its environment tells. Pure. */
#ifndef RANKUP_BOOTSTRAP_LAUNCH_H
#define RANKUP_BOOTSTRAP_LAUNCH_H

#include <stdbool.h>

#include "options/options.h"
#include "proto/job.h"
#include "util/error.h"
#include "util/strlist.h"

/* Names the task whose engine rankup has started. A new task of any launcher has another name. */
#define ENGINE_OF_VARIABLE "RANKUP_INTERNAL_ENGINE_OF"

enum launcher {
    LAUNCHER_NONE, /* a shell or a batch script */
    LAUNCHER_SRUN,
    LAUNCHER_RANKUP,
    LAUNCHER_OTHER, /* mpirun, for one */
};

/* How this process has come by a task's variables, or come to lack them. */
enum origin {
    ORIGIN_TASK,    /* as they say, for all that is known */
    ORIGIN_PIPED,   /* from a shell in a task, whose stdin the other tasks get too */
    ORIGIN_TYPED,   /* from a shell that a person types in: the other tasks do not run this */
    ORIGIN_STRAY,   /* no launcher that rankup knows has set them */
    ORIGIN_CLEANED, /* it has none, and is in a task all the same */
};

struct ancestry {
    enum origin origin;
    bool unwrapped; /* the launcher has started rankup itself, and so in every task */
    bool in_engine; /* a process above it in the task is nested */
    bool several;   /* of ORIGIN_CLEANED: there are sure to be other tasks */
};

struct launch {
    enum launcher launcher;
    bool has_pmix;
    bool direct_get_works; /* a PMIx_Get reaches another node without a fence */
    bool nested;           /* in an engine or a shell of its task, which a mistake must not end */
    bool may_abort;        /* a failed start ends the launcher's whole step */
    bool echoed;           /* another node has the same command line, and speaks of its faults */
    bool unheard;          /* srun --pty discards this task's stderr */
    bool hosted;           /* a child of `rankup -n` */
    int rank;
    int tasks;               /* 0 if only PMIx can tell */
    int local_rank;          /* these two are for those who do not ask PMIx */
    int local_tasks;         /* 0 if unknown */
    char name[JOB_NAME_MAX]; /* the same in all tasks of the step */
    char host[HOST_MAX];

    /* For meeting without PMIx. The strings are borrowed, and may be NULL. */
    bool has_agent;          /* the parent of -n has started it */
    char step_name[64];      /* as Slurm's PMIx would name it */
    const char *node_list;   /* the step's */
    const char *local_ranks; /* as "0,1" */
    int pmi_fd;              /* of MPICH's mpiexec, or -1 */
    bool has_pmi_port;       /* instead, by -pmi-port; tasks is then only the least there are */
};

struct job_ids {
    char job[24];  /* Slurm's; outside Slurm, this process's pid */
    char step[24]; /* "batch" without srun, and 0 outside Slurm */
    char both[48];
    char array_job[24], array_task[24]; /* "" outside a job array */
};

struct job_ids launch_job_ids(const struct strlist *env);
/* A batch script that was submitted from a step inherits all variables of that step. */
void launch_detect(struct launch *launch, const struct strlist *env, const char *host_name,
                   bool in_batch_step);
/* Corrects launch by the ancestry. Adds what the user must know of that, which is no error. */
void launch_settle(struct launch *launch, const struct ancestry *ancestry,
                   const struct options *options, struct strlist *notes);
bool launch_has_several(const struct launch *launch);
/* Whether the tasks are several, and know enough to find each other without PMIx. */
bool launch_can_meet(const struct launch *launch);
/* Whether the ranks of -n or rankup-torchrun make one job with those of the step's other nodes. */
bool launch_spans_step(const struct launch *launch, const struct options *options);
/* Whether the step has one task on each node. */
bool launch_has_node_alone(const struct launch *launch);
/* Leaves the mark by which a rankup among the engine's descendants knows that it is nested. */
void launch_mark_engine(const struct launch *launch, struct strlist *env);
/* Fails if these tasks cannot make one job with these options. */
int launch_check(const struct launch *launch, const struct options *options, struct error *err);
/* Whether --explain plans for another machine, or for CPUs that this task does not have. */
bool launch_is_offline(const struct launch *launch, const struct options *options);
/* Adds a warning if a batch script, or salloc's shell, leaves its other tasks unused. */
void launch_warn_if_no_srun(const struct launch *launch, int ranks, char *const *command,
                            const struct strlist *env, struct strlist *warnings);

#endif
