/*
 * Takes a parent's signals, and tells which of them its children have not had too.
 *
 * Slurm signals a task's pid, its process group or all its descendants, and a signal does not say
 * which. So two idle children with all signals blocked serve as witnesses, one in the process group
 * and one outside it. What is pending in a witness has reached the real children as well.
 */
#ifndef RANKUP_PROC_TAP_H
#define RANKUP_PROC_TAP_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/signalfd.h>
#include <sys/types.h>

#include "proc/inherited.h"
#include "util/error.h"

enum { WITNESS_IN_GROUP, WITNESS_OUTSIDE, WITNESSES };

struct tap {
    int fd; /* readable when tap_read has a signal */
    sigset_t ending;
    struct {
        pid_t pid;
        int socket;
    } witnesses[WITNESSES];
    int64_t due[NSIG]; /* when a signal's sender has had the time to reach the children */
    sigset_t early;    /* came before the newest child, which the witnesses cannot know */
};

#define TAP_CLOSED ((struct tap){.fd = -1, .witnesses = {{.socket = -1}, {.socket = -1}}})

/*
 * Call it on the main thread, while no other takes signals. The process becomes a subreaper, so it
 * stays the ancestor of whatever its children leave behind. waitpid does not see the witnesses.
 */
int tap_open(struct tap *tap, const struct inherited *inherited, struct error *err);
/*
 * Call it as soon as a child has started, so that it is not taken to have had the signals that came
 * before. Gives whether one of those asks the job to end.
 */
bool tap_note_child(struct tap *tap);
/* Gives false if no signal is waiting. */
bool tap_read(struct tap *tap, struct signalfd_siginfo *info);
/* Whether the signal asks the job to end: INT, TERM, HUP or QUIT, unless it was ignored. */
bool tap_is_ending(const struct tap *tap, int number);
int64_t tap_next_due(const struct tap *tap);
/* A signal that was read, if it is now known whether the child has missed it. Else 0. */
int tap_take_due(struct tap *tap, pid_t child, bool *missed);
/* Signals a child that has a tap of its own, which then need not ask its witnesses. */
void tap_pass_on(pid_t child, int number);
/* Signals all descendants but the witnesses. */
void tap_signal_descendants(const struct tap *tap, int number);
void tap_close(struct tap *tap);

#endif
