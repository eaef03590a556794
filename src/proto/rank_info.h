/* All that a rank has learnt by the time it builds its engine's environment and arguments. */
#ifndef RANKUP_PROTO_RANK_INFO_H
#define RANKUP_PROTO_RANK_INFO_H

#include "proto/job_info.h"

/* Everything is borrowed. */
struct rank_info {
    struct job_info job; /* with the current attempt's NCCL id and checkpoint */
    int rank;
    int world_size;
    int local_rank;
    int local_world_size;
    int node_rank;
    int nodes;
    bool per_node;
    bool hosted; /* by `rankup -n` */
    int attempt;
    const char *runtime_dir; /* its folder if the rank is watched, which may be ""; else NULL */
    const json_t *placement; /* this rank's part of the plan; see place_plan_node */
    const char *interface;   /* this node's end of the route to master_addr */
    bool hidden_from_nccl;   /* that name would give NCCL an address of no use to other nodes */
    bool hidden_from_gloo;
};

/* The index for cudaSetDevice of the rank's nth GPU, or -1. */
static inline int rank_info_device(const struct rank_info *rank_info, size_t nth)
{
    const json_t *gpu = json_array_get(json_object_get(rank_info->placement, "gpus"), nth);

    return gpu ? (int)json_integer_value(json_object_get(gpu, "index")) : -1;
}

#endif
