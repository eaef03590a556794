/* One run of a rank's engine: its start, the steps that end it, and what its end tells. */
#ifndef RANKUP_WATCHER_ATTEMPT_H
#define RANKUP_WATCHER_ATTEMPT_H

#include "proc/child.h"
#include "watcher/ending.h"
#include "watcher/output.h"
#include "watcher/probe_link.h"
#include "watcher/runtime_dir.h"
#include "watcher/standby.h"
#include "watcher/symptom.h"

/* Holds the strings of a message about an attempt. */
struct attempt_texts {
    struct symptom symptom;
    struct text what, stack, inside;
    char quoted[OUTPUT_STREAMS][TAIL_TEXT_MAX];
};

struct attempt {
    /* These outlast it. */
    struct runtime_dir *runtime_dir;
    struct output *output;
    struct probe_link *probes;
    struct standby *standby;
    struct attempt_texts *texts; /* of the last exit or liveness */

    pid_t engine; /* 0 once it has ended */
    int64_t alive_at;
    bool has_children;
    struct ending ending;

    bool told;         /* to end, by the job or from outside */
    int64_t raised_at; /* when it had printed a traceback of its own before it was told; or 0 */
    bool was_stopped;
    long earlier_ooms; /* see oom_count_kills */
};

/* An attempt whose engine never started. */
void attempt_reset(struct attempt *attempt);
int attempt_start(struct attempt *attempt, const struct program *program,
                  const struct inherited *inherited, struct error *err);
/* In place of that. See standby_take_over. */
int attempt_start_from_standby(struct attempt *attempt, const struct program *program, int number,
                               struct error *err);
/* See ending_begin. Only the first call counts. */
void attempt_end(struct attempt *attempt, int64_t grace, int64_t save_time);
/* Reaps, and takes the steps that are due. Gives true once, when it sets the engine's exit. */
bool attempt_advance(struct attempt *attempt, struct engine_exit *exit);
int64_t attempt_next_step(const struct attempt *attempt);
/* After attempt_end: whether nothing is left, or nothing more can be done. */
bool attempt_is_over(const struct attempt *attempt);
/* Whether something has outlived SIGKILL by SIGKILL_NOTICE. */
bool attempt_is_slow_to_die(const struct attempt *attempt);
/* Whether the kernel has killed a process of the Slurm step for lack of memory since the reset. */
bool attempt_ran_out_of_memory(const struct attempt *attempt);
/* The answer to an inquiry, but for its serial. */
struct liveness attempt_liveness(struct attempt *attempt, bool examines, bool is_glance);
/* Sets the stack and the snapshot of the wait that the engine has failed in, if one is known. */
bool attempt_last_wait(struct attempt *attempt, struct liveness *liveness);

#endif
