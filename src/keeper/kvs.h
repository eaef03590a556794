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

#include "net/conns.h"
#include "util/error.h"

struct kvs {
    struct conns conns;
    json_t *values;
    json_t *counts;
    json_t *waiters; /* for each key, the descriptors of the lines that asked for it */
    size_t bytes;
};

#define KVS_CLOSED ((struct kvs){.conns.events = -1})

/* Call kvs_close also after a failure. */
int kvs_open(struct kvs *kvs, struct error *err);
/* Takes the socket. */
int kvs_admit(struct kvs *kvs, int fd, struct error *err);
int kvs_serve(struct kvs *kvs, struct error *err);
void kvs_close(struct kvs *kvs);

#endif
