/* What a keeper's process starts with. */
#ifndef RANKUP_KEEPER_POST_H
#define RANKUP_KEEPER_POST_H

#include "keeper/keeper.h"

struct post {
    const struct keeper_settings *settings;
    json_t *brief; /* "processes" holds [pid, born] for each rank of the node */
    struct channel to_rank;
    int watchers_listener; /* -1 unless the job is watched */

    /* The head's only. */
    int control_listener;
    int master_socket;
    const char *secret;
};

#endif
