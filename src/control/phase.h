/* The controller's own state, which the files of this folder share: its phase and its timers. */
#ifndef RANKUP_CONTROL_PHASE_H
#define RANKUP_CONTROL_PHASE_H

#include "control/settings.h"

/* How long a doubtful failure waits for its cause to show. */
enum { GATHER_TIME = SECOND };

/* In the order in which an attempt passes them. It may leave any out. */
enum phase {
    PHASE_RUNNING,
    PHASE_DIAGNOSING, /* a rank has failed, perhaps as another's victim */
    PHASE_SIGNALLED,  /* from outside, and the ranks have time to end by themselves */
    PHASE_STOPPING,
    PHASE_PREPARING, /* the next attempt */
    PHASE_LISTING,   /* the checkpoints, for what a warning has brought */
    PHASE_ASKING_SLURM,
    PHASE_REPORTING,
    PHASE_REQUEUEING,
    PHASE_DONE,
};

enum timer {
    TIMER_PHASE, /* while running, for the ranks to start */
    TIMER_PROVISIONAL,
    TIMER_SILENCE,
    TIMER_STALL,
    TIMER_LIVENESS,
    TIMER_SAVE,
    TIMER_WRITER, /* the only one that outlasts a phase */
    TIMERS
};

struct inquiry {
    int serial;
    int answers;
    bool examines;
    bool is_for_stall; /* that is wanted, and not yet evaluated */
    bool saw_timeout;  /* and the other ranks have been given the time to follow */
    int64_t sent_at;
    int64_t last_life;
};

struct stall {
    json_t *places; /* that have had their notice in this attempt */
    int64_t noticed_at, not_before;
};

struct reporting {
    bool is_stale;
    bool is_final; /* the one that is being written */
    int64_t not_before;
};

struct stopping {
    int64_t since;
    int64_t save_by; /* NEVER until the attempt is ending */
    bool is_held;    /* the ranks have not been told yet */
    char *awaited;   /* the checkpoint that it is held for */
    bool is_looking, is_announced;
};

/* For the stamps, see struct checkpoint_choice. */
struct resuming {
    int64_t attempt_began;
    int64_t stamp;   /* of this attempt's checkpoint */
    int64_t suspect; /* of the last attempt's, if that failed soon */
    char *last;      /* the checkpoint that the next run of a requeued job will find */
    int64_t last_age;
    bool lacks_new;
};

/* For the next attempt, as the results come in. */
struct preparing {
    bool has_nccl, has_checkpoint;
    char *nccl_id, *nccl_problem, *checkpoint;
    int nccl_version;
    int64_t stamp;
    struct strlist notes;
};

struct control {
    struct control_settings settings;
    struct job_state job;
    int *first_on_node; /* a rank, or -1 */
    json_t *warnings_logged;

    enum phase phase;
    int64_t timers[TIMERS];
    struct instant signalled;
    struct stopping stopping;
    struct resuming resuming;
    struct inquiry inquiry;
    struct stall stall;
    struct reporting reporting;
    struct preparing preparing;

    /* Of the step that is under way. */
    struct instant now;
    struct actions *out;
};

/* Clears the last phase's timers. timeout may be NEVER. */
void phase_enter(struct control *control, enum phase phase, int64_t timeout);
void phase_set_timer(struct control *control, enum timer timer, int64_t timeout);
void phase_move_rank(struct control *control, struct rank_record *record, enum rank_stage stage);
int phase_count_unfinished(const struct control *control);

struct action *action_add(struct control *control, enum action_type type);
void action_send(struct control *control, struct message message);
void action_log(struct control *control, const char *format, ...) PRINTF_LIKE(2);
/* Once for each text, whichever rank it is about. */
void action_warn(struct control *control, int rank, const char *text);

#endif
