/* What a keeper's process starts with. */
#ifndef RANKUP_KEEPER_KEEPER_CONFIG_H
#define RANKUP_KEEPER_KEEPER_CONFIG_H

#include "keeper/keeper.h"

struct keeper_config {
    const struct keeper_settings *settings;
    struct keeper_job job;
    struct channel to_rank;
    int watchers_listener; /* -1 unless the job is watched */

    /* The head's only. */
    int control_listener;
    int master_socket;
    const char *secret;
};

#endif
