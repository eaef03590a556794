/*
 * Takes a parent's signals, and tells which of them its children have not had too.
 *
 * Slurm signals a task's pid, its process group or all its descendants, and a signal does not say
 * which. So two idle children with all signals blocked serve as probes, one in the process group
 * and one outside it. What is pending in a probe has reached the real children as well.
 */
#ifndef RANKUP_PROC_SIGNAL_RELAY_H
#define RANKUP_PROC_SIGNAL_RELAY_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/signalfd.h>
#include <sys/types.h>

#include "proc/inherited.h"
#include "proc/process.h"
#include "util/error.h"

enum { SIGNAL_PROBE_IN_GROUP, SIGNAL_PROBE_OUTSIDE, SIGNAL_PROBES };

struct signal_relay {
    int fd; /* readable when signal_relay_read has a signal */
    sigset_t ending;
    struct {
        pid_t pid;
        int socket;
    } probes[SIGNAL_PROBES];
    int64_t due[NSIG]; /* when a signal's sender has had the time to reach the children */
    sigset_t early;    /* came before the newest child, which the probes cannot know */
    pid_t left_out;    /* a child that does not count, with its descendants; the owner sets it */
};

#define SIGNAL_RELAY_CLOSED                                                                        \
    ((struct signal_relay){.fd = -1, .probes = {{.socket = -1}, {.socket = -1}}})

/*
 * Call it on the main thread, while no other takes signals. The process becomes a subreaper, so it
 * stays the ancestor of whatever its children leave behind. waitpid does not see the probes.
 */
int signal_relay_open(struct signal_relay *relay, const struct inherited *inherited,
                      struct error *err);
/*
 * Call it as soon as a child has started, so that it is not taken to have had the signals that came
 * before. Gives whether one of those asks the job to end.
 */
bool signal_relay_note_child(struct signal_relay *relay);
/* Gives false if no signal is waiting. */
bool signal_relay_read(struct signal_relay *relay, struct signalfd_siginfo *info);
/* Whether the signal asks the job to end: INT, TERM, HUP or QUIT, unless it was ignored. */
bool signal_relay_is_ending(const struct signal_relay *relay, int number);
int64_t signal_relay_next_due(const struct signal_relay *relay);

/* Which descendants a signal's sender has reached. */
struct signal_reach {
    bool in_group, outside;
};

/* A pid of 0 stands for the caller's process group. */
bool signal_reach_includes(struct signal_reach reach, pid_t pid);
/* A signal that was read, if its reach is now known. Else 0. */
int signal_relay_take_due(struct signal_relay *relay, struct signal_reach *reach);
/* Signals a child that has a relay of its own, which then need not ask its probes. */
void signal_relay_pass_on(pid_t child, int number);
/* All descendants but the probes and left_out, in an array that the caller frees. */
struct process *signal_relay_list_descendants(const struct signal_relay *relay, int *count);
/* Whether there is one of those, or a child that is still dying. */
bool signal_relay_has_descendants(const struct signal_relay *relay);
void signal_relay_signal_descendants(const struct signal_relay *relay, int number);
void signal_relay_close(struct signal_relay *relay);

#endif
