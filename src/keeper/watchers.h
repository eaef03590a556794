/* A keeper's connections to the watchers of its own node. proto/watch.h has the messages. */
#ifndef RANKUP_KEEPER_WATCHERS_H
#define RANKUP_KEEPER_WATCHERS_H

#include <jansson.h>
#include <stdint.h>

#include "net/conns.h"
#include "proto/watch.h"

/* Gets each message with its sender's rank, and MESSAGE_RANK_LOST for a watcher that dies. */
typedef void watchers_pass(void *context, const struct message *message);

struct watchers {
    int events; /* readable when watchers_serve has work */
    int listener;
    struct conns conns;
    const char *secret;
    int64_t kill_at; /* when watchers_mind_the_time is due */
};

#define WATCHERS_CLOSED                                                                            \
    ((struct watchers){.events = -1, .listener = -1, .conns.events = -1, .kill_at = NEVER})

/* Takes the listener and borrows the secret. Call watchers_close also after a failure. */
int watchers_open(struct watchers *watchers, int listener, const char *secret, struct error *err);
int watchers_serve(struct watchers *watchers, watchers_pass *pass, void *context,
                   struct error *err);
void watchers_send(struct watchers *watchers, const struct message *message);
/* Whether there are some, and all are stopped, as in a suspended job. */
bool watchers_are_stopped(const struct watchers *watchers);
/* Kills the watchers that stay on after the verdict, as they would hold the step for good. */
void watchers_mind_the_time(struct watchers *watchers);
void watchers_close(struct watchers *watchers);

#endif
