/* A client of the keeper's key-value store: strings by key, for all ranks of the job. */
#ifndef RANKUP_LIB_KVS_CLIENT_H
#define RANKUP_LIB_KVS_CLIENT_H

#include "net/address.h"
#include "net/channel.h"
#include "proto/handshake.h"

/* A request that fails hangs up, and the next one connects again. */
struct kvs_client {
    struct channel channel;
    char address[INET6_ADDRSTRLEN];
    int port;
    char secret[SECRET_LENGTH + 1];
    bool lost; /* the last request failed for want of a keeper, not of time */
};

/* keeper is the value of RANKUP_KEEPER. Does not connect yet. */
int kvs_client_open(struct kvs_client *kvs, const char *keeper, struct error *err);
void kvs_client_close(struct kvs_client *kvs);
int kvs_client_put(struct kvs_client *kvs, const char *key, const json_t *value, int64_t deadline,
                   struct error *err);
/* Waits for the key. */
json_t *kvs_client_get(struct kvs_client *kvs, const char *key, int64_t deadline,
                       struct error *err);
/* How often the key was counted before, or -1. */
long kvs_client_count(struct kvs_client *kvs, const char *key, int64_t deadline, struct error *err);

#endif
