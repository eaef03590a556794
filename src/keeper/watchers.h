/* A keeper's connections to the watchers of its own node. proto/watch.h has the messages. */
#ifndef RANKUP_KEEPER_WATCHERS_H
#define RANKUP_KEEPER_WATCHERS_H

#include "keeper/conns.h"
#include "proto/watch.h"

struct watchers {
    /* The owner sets these four, and leaves the rest zero. */
    int listener;       /* borrowed */
    const char *secret; /* borrowed */
    /* Gets each message with its sender's rank, and MESSAGE_RANK_LOST for a watcher that dies. */
    void (*pass)(void *context, const struct message *message);
    void *context;

    struct conns conns;
    int accepted;
    bool are_signalled; /* from outside, to end the job */
    json_t *dead; /* by rank, the folders of dead watchers whose orphans are yet to be killed */
    struct trigger accept, clean_up, kill;
};

void watchers_open(struct watchers *watchers);
void watchers_send(struct watchers *watchers, const struct message *message);
/* Whether there are some, and all are stopped, as in a suspended job. */
bool watchers_are_stopped(const struct watchers *watchers);
/* Kills them, and all that their engines have started. */
void watchers_kill(struct watchers *watchers);
/* Also for one that was not opened. */
void watchers_close(struct watchers *watchers);

#endif
