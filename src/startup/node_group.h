/*
 * The ranks of one node, on a Unix socket. The first to arrive leads, so that somebody can name
 * the missing whichever rank that is. A closed connection tells of a rank's death at once.
 */
#ifndef RANKUP_STARTUP_NODE_GROUP_H
#define RANKUP_STARTUP_NODE_GROUP_H

#include <jansson.h>
#include <stdbool.h>

#include "bootstrap/pmix_client.h"
#include "net/channel.h"
#include "startup/deadline.h"

struct node_group {
    const struct job *job;
    struct deadline *deadline;
    long task_pid; /* Slurm's, or -1 */
    bool leads;
    int leader;             /* its local rank */
    int listener;           /* until all have arrived */
    struct channel *peers;  /* by local rank; a follower has only its leader's */
    struct channel *guests; /* connections that have not said who they are */
    struct pollfd *fds;
};

/*
 * Turns the ranks' messages, by local rank, into the answer that all of them get. In place of an
 * array under the key "each", a rank gets the members of its own element.
 */
typedef json_t *node_group_decide(const json_t *messages, void *context, struct error *err);

/*
 * Returns when this rank leads and all have arrived, or has found its leader. A rank whose words
 * would go unheard waits a while for another to lead.
 */
int node_group_open(struct node_group *node_group, const struct job *job, struct deadline *deadline,
                    long task_pid, bool unheard, struct error *err);
/* Takes the reference to message. purpose completes "waiting for rank 3 on n2 ...". */
json_t *node_group_round(struct node_group *node_group, json_t *message, const char *purpose,
                         node_group_decide *decide, void *context, struct error *err);
/* A round without the ranks' messages: the leader announces, and the others hear. */
int node_group_announce(struct node_group *node_group, json_t *news, struct error *err);
json_t *node_group_receive(struct node_group *node_group, struct error *err);
/* Like poll_until for up to ROUTES_MAX entries, but fails as soon as a local rank is lost. */
int node_group_poll(struct node_group *node_group, struct pollfd *fds, int count, int64_t until,
                    struct error *err);
int node_group_wait(struct node_group *node_group, int fd, short events, int64_t until,
                    struct error *err);
void node_group_close(struct node_group *node_group);

#endif
