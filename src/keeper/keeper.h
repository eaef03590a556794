/*
 * The keeper, as the rank that starts it sees it: a process that outlives the rank's exec, and ends
 * with the last rank of its node. Rank 0's is the job's head. Other nodes have one only when an
 * option needs it, and theirs relay to the head.
 */
#ifndef RANKUP_KEEPER_KEEPER_H
#define RANKUP_KEEPER_KEEPER_H

#include "keeper/keeper_config.h"
#include "proto/handshake.h"

struct keeper {
    struct channel channel;
    char name[33]; /* of the node's socket for its watchers */

    /* The head's only. */
    int master_port;
    int busy_neighbour; /* see struct reservation */
    int control_port;
    char secret[SECRET_LENGTH + 1];
};

/* Reserves the ports and forks. Call it before any thread exists. */
int keeper_start(struct keeper *keeper, const struct keeper_settings *settings, struct error *err);
/* Sets the keeper to work. It sends one keeper_answer on the channel. */
int keeper_configure(struct keeper *keeper, const struct keeper_job *job, int64_t deadline,
                     struct error *err);

#endif
