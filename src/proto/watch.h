/*
 * What the watchers and the controller tell each other, through the keepers. A message is a JSON
 * object, named here by its first key.
 *
 * From a watcher:
 *   {hello: rank, folder}   first, to its own keeper
 *   {started: pid}
 *   {exited: {blame, code, signal, memory, age, what, has_words, late, waited, of_command,
 *             detail, aborted, words}}
 *                           age is the time since the first sign of the failure, and what
 *                           follows "rank 5 on n3"; late is after the order to end; for waited,
 *                           of_command and detail, see struct symptom; aborted is by MPI_Abort
 *   {slow_to_die: true}     a process has outlived SIGKILL so far
 *   {clear: stuck}          its descendants have ended too, unless stuck is true
 *   {outside: signal}       a warning or a request to end has come from outside the job
 *   {liveness answer: serial, silent, waited, timed_out, detail, raised, condition, stack, words}
 *                           raised is the age of a traceback of its own, or null
 *   {warning: text}
 *   {leaving: true}         last, to its own keeper
 *
 * words is {stderr, stdout, stderr_age, stderr_is_stale, logs}: the last lines, and the log folder.
 *
 * To one watcher:
 *   {heard: rank}           for its exit, to show that the controller lives
 *
 * To all watchers:
 *   {probe: serial, examine}  asks for a liveness answer; with examine, for its condition, stack
 * and words {pass_on: signal}       in case the outside signal has missed some ranks {end: true}
 * TERM, and KILL after the grace {restart: attempt, nccl, resume} {done: status, signal} {cut_off:
 * why}          from a keeper that has lost the head
 */
#ifndef RANKUP_PROTO_WATCH_H
#define RANKUP_PROTO_WATCH_H

#include "util/clock.h"

/* These two mark the processes of a watched engine: one ends in the secret, and one is the rank. */
#define KEEPER_VARIABLE "RANKUP_KEEPER"
#define WATCHED_VARIABLE "RANKUP_INTERNAL_WATCHED"

/* How likely an end is to be the cause of the job's failure, likeliest first. */
enum blame {
    BLAME_UNSTARTED,   /* it cannot be started, which its peers may notice sooner */
    BLAME_OWN,         /* it failed by itself, or was lost */
    BLAME_HUNG,        /* the controller's pick of the rank that the others wait for */
    BLAME_DYING,       /* it was stopped, or had printed a traceback, when it was told to end */
    BLAME_LATE_CRASH,  /* a crash that showed only after it was told to end */
    BLAME_TIMEOUT,     /* it timed out waiting for other ranks */
    BLAME_SOME_SOCKET, /* a connection error, which may be about a peer */
    BLAME_PEER,        /* a connection error of a collective library */
    BLAME_TOLD,        /* it was told to end: no failure */
    BLAME_NONE,        /* status 0 */
};

enum {
    /* A rank that is already failing gets this long to end with its own status. */
    DYING_TIMEOUT = 3 * SECOND,
    /* A process that is freeing much pinned memory may outlive SIGKILL by this. */
    SIGKILL_NOTICE = 10 * SECOND,
    /* After this, it is taken to be out of reach. Slurm allows the same. */
    SIGKILL_TIMEOUT = MINUTE,
    TAIL_TEXT_MAX = 3072,
    DETAIL_MAX = 304,
};

#endif
