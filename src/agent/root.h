/* The root's part of an agent: admits the other nodes, lays the job out, and relays among them. */
#ifndef RANKUP_AGENT_ROOT_H
#define RANKUP_AGENT_ROOT_H

#include "agent/config.h"
#include "agent/roster.h"
#include "keeper/conns.h"
#include "keeper/proof.h"

struct root {
    /* The owner sets these, and leaves the rest zero. */
    const struct agent_config *config;
    const struct prover *prover;
    int listener; /* which it takes; -1 for a job of one node */
    int port;
    /* Gets what the root sends to its own node. */
    void (*deliver)(void *context, const struct agent_message *message);
    void *context;

    struct conns callers, links;
    struct trigger accept, last_call;
    struct roster roster;
    bool is_laid_out, is_one_machine, has_fault;
    int full_nodes;
    json_t *abort;        /* for nodes that come later */
    struct error refusal; /* the last of a caller */
};

void root_open(struct root *root);
/* Takes a message of the root's own node. */
void root_take(struct root *root, const struct agent_message *message);
void root_close(struct root *root);

#endif
