/* The options of a first contact without PMIx. */
#ifndef RANKUP_OPTIONS_MEETING_OPTIONS_H
#define RANKUP_OPTIONS_MEETING_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "proto/job.h"

enum auth_mode { AUTH_AUTO, AUTH_MUNGE, AUTH_NONE };

/* What rankup-torchrun's options say of the nodes. The strings are borrowed. */
struct torchrun_meeting {
    const char *nnodes, *nproc; /* as they were given */
    int min_nodes, max_nodes;
    bool is_standalone; /* by that option */
    bool is_static;
    int node_rank; /* -1 unless it is static */
    int is_host;   /* 0 or 1; -1 if not given */
    const char *id;
    const char *option; /* the one that names the endpoint, for messages */
    bool is_findable;   /* the endpoint was given, and with a port other than 0 */
    char host[HOST_MAX];
    int port;
    int64_t last_call; /* how long further nodes are waited for, once there are enough */
};

#endif
