/* The first round among a node's ranks: each describes itself, and the leader plans for all. */
#ifndef RANKUP_PROTO_NODE_PLAN_H
#define RANKUP_PROTO_NODE_PLAN_H

#include "proto/schema.h"

struct introduction {
    int pid;
    int64_t born;
    json_t *task;            /* see place_describe_task */
    json_t *options;         /* those that the plan depends on, only to be compared */
    const char *backend;     /* its name, or NULL */
    json_t *contact;         /* rank 0's only */
    const char *keeper_name; /* NULL unless it has started a keeper */
};

/* One rank's part. If all got the whole, its cost would grow with the square of their number. */
struct node_plan {
    int node;
    int nodes;
    int fewest, most; /* ranks on a node */
    int earlier_runs;
    const char *keeper_name; /* of the node's keeper, or NULL */
    json_t *placement;       /* see place_plan_node; NULL if there is a fault */
    const char *fault;

    json_t *processes;         /* only for the rank that started that keeper; see keeper_job */
    json_t *contact;           /* only for rank 0 and its leader */
    json_t *warnings, *sketch; /* only for the first rank, which speaks for the node */
};

extern const struct field introduction_fields[], node_plan_fields[];

#endif
