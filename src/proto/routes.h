/* The addresses that rank 0 offers the job, best first. */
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
/* Fails unless there is at least one. */
int routes_unpack(const json_t *array, struct routes *routes, struct error *err);
/* The position of a numeric address, or -1. */
int routes_find(const struct routes *routes, const char *number);

#endif
