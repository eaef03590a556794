/*
 * What the watchers and the referee tell each other, through the keepers. A message is a JSON
 * object, named here by its first key.
 *
 * From a watcher:
 *   {hello: rank, folder}   first, to its own keeper
 *   {started: pid}
 *   {exited: {blame, code, signal, memory, age, tail, what, has_words, late}}
 *                           age is the time since the first sign of the failure, and what
 *                           follows "rank 5 on n3"; late is after the order to end
 *   {clear: stuck}          its descendants have ended too, unless stuck is true
 *   {outside: signal}       a warning or a request to end has come from outside the job
 *   {pulse: serial, silent, condition, stack}
 *   {warning: text}
 *   {leaving: true}         last, to its own keeper
 *
 * To one watcher:
 *   {heard: rank}           for its exit, to show that the referee lives
 *
 * To all watchers:
 *   {probe: serial, examine}  asks for a pulse; with examine, for its condition and stack too
 *   {pass_on: signal}       in case the outside signal has missed some ranks
 *   {end: true}             TERM, and KILL after the grace
 *   {restart: attempt, nccl, resume}
 *   {done: status, signal}
 *   {cut_off: why}          from a keeper that has lost the head
 */
#ifndef RANKUP_WATCH_PROTOCOL_H
#define RANKUP_WATCH_PROTOCOL_H

#include "util/clock.h"

/* These two mark the processes of a watched engine: one ends in the secret, and one is the rank. */
#define KEEPER_VARIABLE "RANKUP_KEEPER"
#define WATCHED_VARIABLE "RANKUP_INTERNAL_WATCHED"

/* How likely an end is to be the cause of the job's failure, likeliest first. */
enum blame {
    BLAME_UNSTARTED,   /* it cannot be started, which its peers may notice sooner */
    BLAME_OWN,         /* it failed by itself, or was lost */
    BLAME_HUNG,        /* the referee's pick among ranks that are all silent */
    BLAME_DYING,       /* it was stopped, or had printed a traceback, when it was told to end */
    BLAME_SOME_SOCKET, /* a connection error, which may be about a peer */
    BLAME_PEER,        /* a connection error of a collective library */
    BLAME_TOLD,        /* it was told to end: no failure */
    BLAME_NONE,        /* status 0 */
};

enum {
    /* A rank that is already failing gets this long to end with its own status. */
    DYING_PATIENCE = 3 * SECOND,
    /* After this, a process is taken to be out of SIGKILL's reach. */
    SIGKILL_PATIENCE = 10 * SECOND,
    TAIL_TEXT_MAX = 3072,
};

#endif
