/*
 * The ranks of one node, on a Unix socket. The first to arrive leads, so that somebody can name
 * the missing whichever rank that is. A closed connection tells of a rank's death at once.
 */
#ifndef RANKUP_STARTUP_NODE_GROUP_H
#define RANKUP_STARTUP_NODE_GROUP_H

#include "bootstrap/backend.h"
#include "net/channel.h"

struct node_group {
    const struct identity *self;
    struct deadline *deadline;
    long task_pid; /* Slurm's, or -1 */
    bool leads;
    int leader;              /* its local rank */
    int listener;            /* until all have arrived */
    struct channel *peers;   /* by local rank; a follower has only its leader's */
    struct channel *pending; /* connections that have not said who they are */
    struct pollfd *fds;
};

/*
 * Returns when this rank leads and all have arrived, or has found its leader. A rank whose stderr
 * is discarded (unheard) waits a while for another to lead.
 */
int node_group_open(struct node_group *group, const struct identity *self,
                    struct deadline *deadline, long task_pid, bool unheard, struct error *err);

/*
 * These three take the reference to their JSON, and give a new one. purpose completes "waiting for
 * rank 3 on n2 ...". Gathering gives the leader all messages by local rank, and the others none.
 */
json_t *node_group_gather(struct node_group *group, json_t *message, const char *purpose,
                          struct error *err);
/* Gives every rank the leader's message. That of the others may be NULL. */
json_t *node_group_broadcast(struct node_group *group, json_t *message, struct error *err);
/* The same, but each gets only its own element. */
json_t *node_group_scatter(struct node_group *group, json_t *by_local_rank, struct error *err);
int node_group_barrier(struct node_group *group, const char *purpose, struct error *err);

/* Like poll_until for up to ROUTES_MAX entries, but fails as soon as a local rank is lost. */
int node_group_poll(struct node_group *group, struct pollfd *fds, int count, int64_t until,
                    struct error *err);
/* The same, until fd is readable. */
int node_group_wait(struct node_group *group, int fd, int64_t until, struct error *err);
void node_group_close(struct node_group *group);

#endif
