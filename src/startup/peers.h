/* A rank's connections during start-up, and its talk with the keeper that it has started. */
#ifndef RANKUP_STARTUP_PEERS_H
#define RANKUP_STARTUP_PEERS_H

#include "keeper/keeper.h"
#include "startup/node_group.h"
#include "startup/start.h"

/* After a failure they stay open, so that the others wait in silence for the abort. */
struct peers {
    struct keeper keeper; /* rank 0's, and where an option needs it a node's first rank's */
    struct node_group group;

    /* A leader's only. */
    struct layout layout;
    struct channel head;            /* for the rendezvous */
    char head_name[HOST_MAX + 128]; /* for messages */
    json_t *head_message;           /* the last one */
};

#define PEERS_NONE                                                                                 \
    {                                                                                              \
        .keeper.channel.fd = -1, .head.fd = -1                                                     \
    }

/* Forks a keeper if this rank is to have one. Call it before any thread exists. */
int peers_start_keeper(struct peers *peers, const struct start *start, struct error *err);
/* Sets that keeper to work, waits for its answer, and hangs up. */
int peers_ask_keeper(struct peers *peers, const struct keeper_job *job, const char *awaited,
                     const char *advice, struct keeper_answer *answer, struct error *err);

#endif
