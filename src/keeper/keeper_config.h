/* What a keeper's process starts with. */
#ifndef RANKUP_KEEPER_KEEPER_CONFIG_H
#define RANKUP_KEEPER_KEEPER_CONFIG_H

#include "net/channel.h"
#include "options/watch_options.h"
#include "proto/keeper_job.h"

struct keeper_settings {
    bool head;
    int port;          /* to reserve; 0 for any */
    bool port_is_lent; /* see port_reserve */
    bool store;
    bool loopback;
    bool strict;
    const struct watch_options *watch; /* NULL unless the job is watched */
    int64_t grace;
    int64_t start_timeout;
    const char *resume_marker;
    const int *lease; /* the socket of lease_connect; NULL without rankup-failover */
};

struct keeper_config {
    const struct keeper_settings *settings;
    struct keeper_job job;
    struct channel to_rank;
    int watchers_listener; /* -1 unless the job is watched */
    struct lease *lease;

    /* The head's only. */
    int control_listener;
    int master_socket;
    const char *secret;
};

#endif
