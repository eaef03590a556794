/*
 * For --standby: the rank's next Python process, which waits with its imports done. It is started
 * as the running engine was, with one socket as its stdin, stdout and stderr:
 *
 *   to it     a byte: the engine's list of imports has grown
 *             a byte with three descriptors: become the engine, as the file of the order says
 *   from it   the lines busy, ready, taken, and refused REASON
 */
#ifndef RANKUP_WATCHER_STANDBY_H
#define RANKUP_WATCHER_STANDBY_H

#include "proc/child.h"
#include "proc/signal_relay.h"
#include "watcher/pacer.h"

struct standby {
    /* The owner sets these three, and link to -1. */
    struct signal_relay *signals;
    const char *runtime_folder;
    const struct inherited *inherited;

    pid_t pid; /* until it is reaped or has become the engine; else 0 */
    int link;  /* poll it, and call standby_advance; -1 once the standby is of no use */
    bool was_started, was_ready, is_taken; /* in this attempt; pid may still be of the last */
    struct pacer pacer;
    struct strlist argv, env;
    struct text unread;
    struct text obstacle; /* why there is none in this attempt; it follows "the standby" */
};

/* Has an engine with these variables keep the list of its imports. */
void standby_ask_for_imports(struct strlist *env);
/* That list is new: starts the standby for this program, or has it import the rest. */
void standby_update(struct standby *standby, const struct program *running, int next_attempt);
/* Never waits. */
void standby_advance(struct standby *standby);
/* For each child that is reaped. Gives whether it was the standby. */
bool standby_note_exit(struct standby *standby, pid_t pid, int wait_status);
/*
 * Makes it the engine of an attempt, and gives its pid. fds: as for child_start. The reason for a
 * failure follows "the standby". Either way, the attempt may then get a standby of its own.
 */
pid_t standby_take_over(struct standby *standby, const struct program *program, const int fds[3],
                        int attempt, struct error *err);
void standby_close(struct standby *standby);

#endif
