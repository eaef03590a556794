/* One run of a rank's engine: its start, the steps that end it, and what its end tells. */
#ifndef RANKUP_WATCHER_ATTEMPT_H
#define RANKUP_WATCHER_ATTEMPT_H

#include "proc/child.h"
#include "proc/signal_relay.h"
#include "watcher/output.h"
#include "watcher/runtime_dir.h"
#include "watcher/symptom.h"

/* Holds the strings of a message about an attempt. */
struct attempt_texts {
    struct symptom symptom;
    struct text what, stack;
    char quoted[OUTPUT_STREAMS][TAIL_TEXT_MAX];
};

struct attempt {
    /* These outlast it. */
    struct signal_relay *signals;
    struct runtime_dir *runtime_dir;
    struct output *output;
    struct attempt_texts *texts; /* of the last exit or liveness */

    pid_t engine; /* 0 once it has ended */
    int64_t alive_at;
    bool has_children;
    sigset_t delivered; /* of the signals that the engine must get only once */

    bool told; /* to end, by the job or from outside */
    bool ending;
    int64_t raised_at; /* when it had printed a traceback of its own before it was told; or 0 */
    bool was_stopped;
    bool orphans_told;
    bool had_to_kill;
    int64_t term_at;
    int64_t kill_at;
    int64_t killed_at; /* the first SIGKILL */
    long earlier_ooms; /* see oom_count_kills */
};

/* An attempt whose engine never started. */
void attempt_reset(struct attempt *attempt);
int attempt_start(struct attempt *attempt, const struct program *program,
                  const struct inherited *inherited, struct error *err);
/* Sends the engine a signal that is not to be sent again, unless it has had it. */
void attempt_deliver_once(struct attempt *attempt, int number);
/* TERM for the engine, then for what it leaves behind, and KILL for all after the grace. */
void attempt_end(struct attempt *attempt, int64_t grace);
/* Reaps, and takes the steps that are due. Gives true once, when it sets the engine's exit. */
bool attempt_advance(struct attempt *attempt, struct engine_exit *exit);
int64_t attempt_next_step(const struct attempt *attempt);
/* After attempt_end: whether nothing is left, or nothing more can be done. */
bool attempt_is_over(const struct attempt *attempt);
/* Whether something has outlived SIGKILL by SIGKILL_NOTICE. */
bool attempt_is_slow_to_die(const struct attempt *attempt);
/* Whether the kernel has killed a process of the Slurm step for lack of memory since the reset. */
bool attempt_ran_out_of_memory(const struct attempt *attempt);
/* The answer to a probe, but for its serial. */
struct liveness attempt_liveness(struct attempt *attempt, bool examines);

#endif
