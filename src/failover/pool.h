/* The job's nodes: which of them train, which are spare, and which are dropped. Pure. */
#ifndef RANKUP_FAILOVER_POOL_H
#define RANKUP_FAILOVER_POOL_H

#include "failover/request.h"
#include "util/strlist.h"

enum role { NODE_ACTIVE, NODE_SPARE, NODE_DROPPED };

struct pool {
    struct strlist names;
    enum role *roles;
    int own;   /* the batch script's node, or -1 */
    int least; /* that a step may have */
};

/* The batch script's node is a spare, and the last to be used: its loss ends the supervisor. */
int pool_open(struct pool *pool, const char *node_list, const char *own,
              const struct request *request, struct error *err);
/* The node's position, or -1. name may be NULL. */
int pool_find(const struct pool *pool, const char *name);
int pool_count(const struct pool *pool, enum role role);
/* Gives the spare that takes an active node's place, or -1. */
int pool_drop(struct pool *pool, int node);
/* A node for the guard: not the batch script's, and another for each try. Or -1. */
int pool_pick_for_guard(const struct pool *pool, int tries);
void pool_free(struct pool *pool);

#endif
