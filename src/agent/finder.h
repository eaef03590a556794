/* An agent's search for its root, or for the port on which to be it. It runs on a thread. */
#ifndef RANKUP_AGENT_FINDER_H
#define RANKUP_AGENT_FINDER_H

#include <pthread.h>

#include "agent/config.h"
#include "keeper/proof.h"

/* Starts with its config, and the mutex initialised. */
struct finder {
    const struct agent_config *config;
    struct prover prover;

    /* The result. */
    int fd; /* a proven link, or the root's listener; -1 with the fault */
    bool is_root;
    int port;
    struct error fault;

    pthread_mutex_t lock;
    char obstacle[512]; /* the likeliest reason why it has not ended yet */
};

/* Takes the finder. Returns only with a result: the ranks keep the deadline. */
void finder_run(void *argument);
void finder_copy_obstacle(struct finder *finder, char *copy, size_t size);

#endif
