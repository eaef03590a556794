/* Some of a node's addresses, best first. Rank 0's are the routes that a job can take. */
#ifndef RANKUP_PROTO_ROUTES_H
#define RANKUP_PROTO_ROUTES_H

#include <jansson.h>

#include "net/address.h"

struct routes {
    struct address items[ROUTES_MAX];
    int count;
};

/* [[number, interface, hidden_from_nccl]...] */
json_t *routes_pack(const struct routes *routes);
bool routes_parse(json_t *array, struct routes *routes);
/* The position of a numeric address, or -1. */
int routes_find(const struct routes *routes, const char *number);

#endif
