/*
 * The keeper, as rank 0 sees it: a process that outlives rank 0's exec, to hold the NCCL root
 * and the ports, and to call the roll of the nodes. It ends with the last rank of its node.
 */
#ifndef RANKUP_KEEPER_KEEPER_H
#define RANKUP_KEEPER_KEEPER_H

#include <jansson.h>

#include "net/channel.h"
#include "util/error.h"
#include "util/strlist.h"

/* A node shows the first half of the secret, and the keeper answers with the second. */
enum { SECRET_HALF = 32 };

struct keeper {
    struct channel channel;
    int master_port;
    int busy_neighbour; /* see struct reservation */
    int control_port;
    char secret[2 * SECRET_HALF + 1];
};

/* Reserves the ports (any, for 0) and forks. Call it before any thread exists. */
int keeper_start(struct keeper *keeper, int port, struct error *err);
/*
 * Tells the keeper of the job. processes holds [pid, born] for each local rank. Unless libraries
 * is empty, it makes an NCCL id in nccl_env. It answers on the channel with {id, version, library},
 * with {problem}, or with {} if no library exists.
 */
int keeper_brief(struct keeper *keeper, int nodes, json_t *processes,
                 const struct strlist *libraries, const struct strlist *nccl_env, int64_t deadline,
                 struct error *err);

#endif
