/*
 * Signals a rank's processes and ends them. An engine that dies of a signal leaves the signal, and
 * its time, to what it has started. No signal of rankup's cuts a save short before save_by.
 */
#ifndef RANKUP_WATCHER_ENDING_H
#define RANKUP_WATCHER_ENDING_H

#include "proc/signal_relay.h"
#include "watcher/saves.h"

/* A signal from outside, and the processes that have yet to get it. */
struct owed_signal {
    int number;
    struct process *processes; /* a pid of 0 for one that has got it */
    int count;
    int64_t late_at; /* when those get it too that may have had it from their parent */
};

enum { OWED_MAX = 8 };

struct ending {
    /* These outlast an attempt. */
    struct signal_relay *signals;
    struct saves *saves;

    sigset_t delivered; /* of the signals that the engine must get only once */
    struct owed_signal owed[OWED_MAX];
    int outside;        /* the last warning or request to end, or 0 */
    int64_t outside_by; /* the end of the time that it gives */
    int64_t save_by;

    bool is_asked; /* see ending_begin */
    int64_t grace;
    int64_t term_at, kill_at, look_at;
    int64_t killed_at; /* the first SIGKILL */
    int engine_status; /* from wait, or -1 */
    bool has_told_orphans, had_to_kill;
    bool is_saving;          /* and a signal waits for that */
    char cut_save[PATH_MAX]; /* the checkpoint whose time has run out, if any */
};

void ending_reset(struct ending *ending);
/* The processes have time to answer it, and a save that is under way has save_time. */
void ending_note_outside(struct ending *ending, int number, int64_t time, int64_t save_time);
/* Has the signal passed on to those that it has not reached, unless that was done before. */
void ending_pass_on(struct ending *ending, int number, struct signal_reach reach);
/* TERM after the delay for the engine, then for what it leaves behind; KILL after the grace. */
void ending_begin(struct ending *ending, int64_t delay, int64_t grace, int64_t save_time);
/* KILL after that time, unless a save is under way. With 0, KILL at once in any case. */
void ending_kill_in(struct ending *ending, int64_t time);
/* For each child that is reaped. */
void ending_note_exit(struct ending *ending, pid_t pid, bool is_engine, int wait_status);
/* Takes the steps that are due. engine is 0 once it has ended. */
void ending_advance(struct ending *ending, pid_t engine, bool has_children);
/* While there are children. */
int64_t ending_next_step(const struct ending *ending);
/* Whether a process of the rank has a handler for the signal. */
bool ending_has_handler(const struct ending *ending, int number);

#endif
