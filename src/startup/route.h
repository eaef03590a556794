/* A node's search for the best of rank 0's addresses at which it reaches the job's keeper. */
#ifndef RANKUP_STARTUP_ROUTE_H
#define RANKUP_STARTUP_ROUTE_H

#include "net/channel.h"
#include "proto/routes.h"
#include "startup/node_group.h"

struct probe {
    enum { PROBE_IDLE, PROBE_DIALING, PROBE_GREETED, PROBE_PROVEN, PROBE_FAILED } state;
    struct channel channel;
    bool is_own;  /* this node has the address too, as every node may have docker0's */
    char why[64]; /* it has failed */
};

struct search {
    struct node_group *node_group;
    struct routes routes;
    int port;
    const char *secret;
    int node;
    int nccl_route; /* the one that NCCL would take, which is tried too; or -1 */
    struct probe probes[ROUTES_MAX];
};

enum { ROUTE_NONE = -2 };

/* Call it once the fields above probes are set. own is this node's addresses. */
void route_begin(struct search *search, const struct addresses *own);
/* Gives the first route from that one on that is proven, ROUTE_NONE, or -1. */
int route_find(struct search *search, int from, struct error *err);
/* Adds "10.0.0.1 (eth0): no answer" for each route in the range that has failed. */
void route_describe_failures(const struct search *search, int from, int to, struct text *text);
void route_end(struct search *search);

#endif
