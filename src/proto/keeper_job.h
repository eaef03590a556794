/* The two messages between a keeper and the rank that has started it: one each way. */
#ifndef RANKUP_PROTO_KEEPER_JOB_H
#define RANKUP_PROTO_KEEPER_JOB_H

#include "proto/job_info.h"

/* Sets the keeper to work. */
struct keeper_job {
    struct job_info info;
    int node;
    int nodes;
    int ranks;
    json_t *processes; /* [pid, born] for each rank of the node */

    /* The head's only. */
    struct routes routes;
    struct strlist nccl_libraries; /* to try in turn; with none, no id is made */
    struct strlist nccl_env;
};

/* The head answers when it has tried for an id on the best route, a relay when it has linked up. */
struct keeper_answer {
    int status; /* 0 unless a relay has failed */
    const char *problem;
    struct nccl_answer nccl;
};

extern const struct field keeper_job_fields[], keeper_answer_fields[];

#endif
