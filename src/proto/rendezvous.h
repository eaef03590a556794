/*
 * The rendezvous of the nodes' leaders at the head. Before the fence it shows exactly which nodes
 * are missing, which a fence cannot, and it is repeated until they agree on an address. After the
 * fence it shows that none fell out, as a fence can succeed without a rank.
 *
 * Only node 0 learns of warnings, a fault or a lost node: it speaks for the job, and ends it.
 */
#ifndef RANKUP_PROTO_RENDEZVOUS_H
#define RANKUP_PROTO_RENDEZVOUS_H

#include "proto/job_info.h"

enum rendezvous_type {
    /* From a node. */
    RENDEZVOUS_REPORT, /* once in each round */
    RENDEZVOUS_ASK,    /* who is missing? */
    /* From the head, during a round. */
    RENDEZVOUS_MISSING,
    RENDEZVOUS_LOST, /* as soon as a node hangs up */
    /* From the head, when all have reported. */
    RENDEZVOUS_RETRY,
    RENDEZVOUS_SETTLED,
    RENDEZVOUS_RELEASE,
    RENDEZVOUS_TYPES
};

/* The address that all nodes reach, and what follows from it. */
struct settled {
    const char *address;
    int route;
    bool nccl_needs_interface; /* by itself, it would pick one that does not reach all nodes */
    struct nccl_answer nccl;   /* in place of the first, unless route is 0 */
};

struct rendezvous_message {
    enum rendezvous_type type;
    json_t *diagnostics; /* in a report, and for node 0 at the end of a round; may be NULL */
    union {
        struct {
            int node;
            int route; /* the first of rank 0's that the node reaches */
            bool nccl_needs_interface;
            struct routes addresses; /* the node's own, in its first report */
        } report;
        json_t *nodes; /* the numbers of the missing or lost */
        struct {
            int from_route;
            int because_of; /* a node that reaches none of the better ones */
        } retry;
        struct settled settled;
    };
};

json_t *rendezvous_pack(const struct rendezvous_message *message);
/* The message borrows from json. */
int rendezvous_parse(json_t *json, struct rendezvous_message *message, struct error *err);

#endif
