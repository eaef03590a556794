/*
 * Where engines pass each other small values, such as a further NCCL id. librankup speaks this, in
 * any version, so it must not change.
 *
 *   {put: key, value}  ->  {done: true}
 *   {get: key}         ->  {value}        once the key exists
 *   {count: key}       ->  {count}        how often that key was counted before
 *   any                ->  {error}        beyond a limit
 */
#ifndef RANKUP_KEEPER_KVS_H
#define RANKUP_KEEPER_KVS_H

#include <jansson.h>

#include "keeper/conns.h"

struct kvs {
    struct conns conns;
    json_t *values;
    json_t *counts;
    json_t *waiters; /* for each key, the addresses of the connections that asked for it, or null */
    size_t bytes;
};

void kvs_open(struct kvs *kvs);
void kvs_admit(struct kvs *kvs, struct conn *conn);
/* The answer to any request. */
json_t *kvs_refusal(const char *reason);
void kvs_close(struct kvs *kvs);

#endif
