/* What rank 0 decides for the whole job. Every rank gets it, and so does every keeper. */
#ifndef RANKUP_PROTO_JOB_INFO_H
#define RANKUP_PROTO_JOB_INFO_H

#include "proto/checkpoint.h"
#include "proto/job.h"
#include "proto/schema.h"

/* It has an id, or a problem, or neither if no library exists or none is wanted. */
struct nccl_answer {
    const char *id;
    int version;
    const char *library; /* as it was asked for */
    const char *file;
    const char *stamp; /* see nccl_stamp */
    const char *problem;
};

struct job_info {
    const char *master_host;
    const char *master_addr;
    int master_port;
    int keeper_port;
    const char *secret;
    struct run_ids ids;
    bool hide_run_id;
    bool watched;
    struct nccl_answer nccl;
    bool nccl_needs_interface; /* see struct settled; not sent */

    /* Each of these may be NULL. */
    const char *seed;
    const char *report;
    const char *resume_pattern;
    const char *resume;
    int64_t resume_stamp; /* see struct checkpoint_choice */
    int resume_use;       /* enum resume_use */
};

extern const struct field nccl_answer_fields[], job_info_fields[];

#endif
