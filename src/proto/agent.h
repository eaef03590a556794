/*
 * What a node's agent says to its ranks and to the root, the agent that the others link up with.
 * Agents stand in for a PMIx server during start-up.
 */
#ifndef RANKUP_PROTO_AGENT_H
#define RANKUP_PROTO_AGENT_H

#include "proto/schema.h"

enum agent_type {
    /* A link begins with the root's greeting, so that no other program is ever sent a byte. */
    AGENT_GREETING,
    AGENT_PROOF, /* the caller's, and then the root's */
    AGENT_NODE,  /* to the root */
    AGENT_FULL,  /* to the root: all of the node's ranks have joined */
    /* From a rank. */
    AGENT_JOIN,
    AGENT_GET,
    AGENT_ASK, /* what is the wait for? */
    /* To a rank. */
    AGENT_WAITING,
    AGENT_FAULT, /* what is awaited will not come; also the root's refusal of a caller */
    /* Any way. */
    AGENT_PUT,
    AGENT_ABORT,
    AGENT_EXIT, /* every rank has heard of the abort */
    AGENT_TYPES
};

enum agent_key { KEY_LAYOUT, KEY_CONTACT, KEY_JOB_INFO, AGENT_KEYS };

enum proof_kind { PROOF_NONE, PROOF_MUNGE, PROOF_TOKEN };

/* A node, as it describes itself to the root. */
struct node_entry {
    const char *host;
    int count;                  /* of its ranks */
    json_t *ranks;              /* their numbers where the launcher has given them; else NULL */
    int node_rank;              /* what it asks for, or -1 */
    const char *nnodes, *nproc; /* rankup-torchrun's options, as they were given; else NULL */
    const char *fault;          /* why it cannot take part, or NULL */
    const char *endpoint;       /* in a step, what would tell its job from another; or NULL */
};

/* The value of KEY_LAYOUT. Nodes are numbered by their lowest rank. */
struct agent_layout {
    json_t *hosts;   /* by node */
    json_t *node_of; /* by rank */
    int own_node;
    bool is_one_machine;
};

struct agent_message {
    enum agent_type type;
    union {
        struct {
            int version;
            const char *job, *nonce;
            int proof_kind;
        } greeting;
        struct {
            const char *nonce, *text;
        } proof;
        struct node_entry node;
        struct {
            int local_rank; /* -1 for the parent of -n */
            int rank;
        } join;
        struct {
            int key;
            json_t *value;
        } record; /* get, put */
        struct {
            const char *awaited, *advice;
            bool speaks; /* the asker is the one to tell the user */
        } waiting;
        struct {
            int status;
            const char *text;
            bool speaks;
        } failure; /* fault, abort */
    };
};

extern const struct field node_entry_fields[], agent_layout_fields[];

json_t *agent_pack(const struct agent_message *message);
/* The message borrows from json. */
int agent_parse(json_t *json, struct agent_message *message, struct error *err);

#endif
