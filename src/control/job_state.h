/* All that the controller knows of a job. Times are of the controller's own clocks. */
#ifndef RANKUP_CONTROL_JOB_STATE_H
#define RANKUP_CONTROL_JOB_STATE_H

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "proto/watch.h"

enum job_status { JOB_RUNNING, JOB_OK, JOB_FAILED, JOB_HUNG, JOB_CANCELLED, JOB_REQUEUED };

enum rank_stage { RANK_STARTING, RANK_RUNNING, RANK_EXITED, RANK_CLEAR, RANK_STAGES };

/* A rank in the current attempt. */
struct rank_record {
    const json_t *row; /* rank, local_rank, node_rank, host and placement */
    int next_on_node;  /* a higher rank, or -1 */
    enum rank_stage stage;
    bool lost;
    enum blame blame;
    int pid;
    int exit_code; /* 128 + n for signal n */
    int signal;
    int64_t started, ended; /* see clock_wall; 0 for not yet */
    int64_t peak_memory;
    json_t *liveness; /* its answer to the last probe, or NULL */
    /* From its exit, or else its last liveness answer; see struct symptom. detail is a string, or
     * NULL. */
    bool waited, timed_out;
    json_t *detail;
};

struct last_words {
    char of_stderr[TAIL_TEXT_MAX];
    char of_stdout[TAIL_TEXT_MAX]; /* empty unless it may tell more */
    int64_t stderr_age;
    bool stderr_is_stale; /* beside stdout */
    char log_folder[PATH_MAX];
};

struct failure {
    int rank; /* -1 if there is no failure */
    enum blame blame;
    int64_t onset;      /* see clock_now */
    const char *reason; /* a constant: the report's word for it */
    int exit_code;
    int signal;
    bool has_words;  /* an exception, which may be about a peer in words that are not known */
    bool aborted;    /* by MPI_Abort */
    bool by_silence; /* --hang-timeout has found it */
    bool of_command; /* see struct symptom */
    char text[1024]; /* "rank 5 on n3 exited with status 1" */
    struct last_words words;
};

struct run_ids {
    const char *job, *step;
    const char *run_id;                 /* or NULL */
    const char *array_job, *array_task; /* NULL or "" outside a job array */
};

/* A failure that a TERM from outside has set aside, since it may only be the ranks' answer to it.
 */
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
    int64_t attempt_started;
    char *resume;
    json_t *earlier_attempts;

    struct failure first;
    struct set_aside aside;
    bool beyond_restart; /* a rank is lost, is stuck, or cannot start */
    int outside_signal;  /* what has cancelled or warned the job, or 0 */
    bool warned;
    bool over;         /* the attempt is */
    bool will_restart; /* as things stand */
};

#endif
