/* All that the controller knows of a job. Times are of the clocks of rank 0's node. */
#ifndef RANKUP_CONTROL_JOB_STATE_H
#define RANKUP_CONTROL_JOB_STATE_H

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "control/events.h"
#include "proto/job.h"

enum job_status { JOB_RUNNING, JOB_OK, JOB_FAILED, JOB_HUNG, JOB_CANCELLED, JOB_REQUEUED };

enum rank_stage { RANK_STARTING, RANK_RUNNING, RANK_EXITED, RANK_CLEAR, RANK_STAGES };

struct rank_place {
    int node;
    const char *host;
    const json_t *row; /* for the report: rank, local_rank, node_rank, host and placement */
};

/* A rank in the current attempt. */
struct rank_record {
    const struct rank_place *place;
    int next_on_node; /* a higher rank, or -1 */
    enum rank_stage stage;
    bool lost;
    enum blame blame;
    int pid;
    int exit_code; /* 128 + n for signal n */
    int signal;
    bool unhandled;         /* see struct engine_exit */
    bool obeyed;            /* it ended when told to, and not for want of a peer */
    int64_t started, ended; /* see clock_wall; 0 for not yet */
    int64_t peak_memory;
    struct message *answer;    /* to the last inquiry, or NULL */
    struct message *last_wait; /* that its engine has failed in, or NULL */
    /* From its exit, or else its last answer; see struct symptom. detail may be NULL. */
    bool waited, timed_out;
    char *detail;
};

/* Where a rank is, by its answer, which may be NULL, or where it was when it failed. */
static inline const struct liveness *job_last_seen(const struct rank_record *record,
                                                   const struct message *answer)
{
    const struct message *message = record->last_wait ? record->last_wait : answer;

    return message ? &message->liveness : NULL;
}

/* A copy of struct last_words. */
struct quote {
    char of_stderr[TAIL_TEXT_MAX];
    char of_stdout[TAIL_TEXT_MAX];
    int64_t stderr_age;
    bool stderr_is_stale;
    char log_folder[PATH_MAX];
};

struct failure {
    int rank; /* -1 if there is no failure */
    enum blame blame;
    struct instant onset;
    const char *reason; /* a constant: the report's word for it */
    int exit_code;
    int signal;
    bool has_words, aborted, of_command; /* see struct engine_exit */
    bool is_hang;                        /* --hang-timeout or --stall-timeout has found it */
    char text[1024];                     /* "rank 5 on n3 exited with status 1" */
    struct quote words;
};

/* A failure that a TERM from outside has set aside, as it may be only the answer to that. */
struct set_aside {
    struct failure failure;
    int64_t at;
    bool is_sure; /* that it was none */
    int doubtful; /* how many ranks ended with a status of their own around or after the TERM */
};

struct job_state {
    struct run_ids ids;
    struct rank_record *ranks;
    int size;
    int at_stage[RANK_STAGES];
    int lost;

    int attempt;
    int64_t attempt_started, attempt_ended; /* as for a rank */
    char *resume;
    int64_t *rejected; /* the stamps of checkpoints that may be torn */
    int rejected_count;
    json_t *earlier_attempts;

    struct failure first;
    struct failure surest; /* what is left if the first proves to be of a signal from outside */
    json_t *diagnosis;     /* of the hang or the time-out that has ended this attempt, or NULL */
    struct set_aside aside;
    bool beyond_restart; /* a rank is lost, is stuck, or cannot start */
    int outside_signal;  /* what has cancelled or warned the job, or 0 */
    bool warned;         /* and is to be requeued */
    bool will_restart;   /* as things stand */

    int warned_by; /* the first warning of --requeue-on that came in time, or 0 */
    int passed_on; /* the last signal that may have been a warning, but is not of that option */
    enum cause cause;
    enum slurm_state slurm;
    bool has_slurm_answer; /* since the last signal */
    bool is_explained;
};

#endif
