/* The one deadline of a rank's start-up, and the notices on the way to it. */
#ifndef RANKUP_BOOTSTRAP_DEADLINE_H
#define RANKUP_BOOTSTRAP_DEADLINE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/clock.h"
#include "util/error.h"

/*
 * How long past the deadline each role holds out. Whoever can name the missing best speaks first,
 * and its abort ends the others before their turn.
 */
enum slack {
    SLACK_NODE = 0,               /* a leader that lacks a local rank */
    SLACK_JOB = SECOND / 2,       /* the leader that speaks for the job */
    SLACK_BYSTANDER = 4 * SECOND, /* any other leader */
    SLACK_FOLLOWER = 8 * SECOND,
};

struct deadline {
    int64_t started;
    int64_t timeout;
    _Atomic int64_t deadline;
    _Atomic int64_t next_notice;
    /* Set around a call that has no deadline of its own, for the watchdog to name. */
    _Atomic(const char *) blocked_on;
    _Atomic(const char *) advice;
    _Atomic int64_t blocked_since;
};

void deadline_init(struct deadline *deadline, int64_t timeout);
/* Leaves at least 10 s from now. */
void deadline_extend(struct deadline *deadline);
/* Starts a wait, and gives the time to give up: never at once, even after the deadline. */
int64_t deadline_begin(struct deadline *deadline, enum slack slack);
/* True once after 10 s, and then once a minute. */
bool deadline_notice_due(struct deadline *deadline);
void deadline_notice(const struct deadline *deadline, const char *awaited);
int deadline_give_up(const struct deadline *deadline, const char *awaited, const char *advice,
                     struct error *err);
/* Both are constants. deadline_begin ends it too. */
void deadline_block(struct deadline *deadline, const char *awaited, const char *advice);
void deadline_unblock(struct deadline *deadline);

enum { TURN_LENGTH = 200 };

/* For a failure that many nodes may see: lets the lowest speak first. */
void deadline_take_turn(int node);

#define FILE_ADVICE "check this node's mounts and kernel log"

#endif
