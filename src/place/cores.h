/* Divides a pool of cores among the ranks of a node. Pure. */
#ifndef RANKUP_PLACE_CORES_H
#define RANKUP_PLACE_CORES_H

#include <stdbool.h>

#include "place/machine.h"

/* A rank's wish to be near one GPU. A rank may have several claims, or none. */
struct claim {
    int rank;
    hwloc_const_cpuset_t scopes[SCOPES];
};

struct division {
    const struct core *cores; /* the pool, in topological order; not empty */
    int core_count;
    const struct claim *claims;
    int claim_count;
    int ranks;
    bool near_only;
};

/*
 * Adds to each rank's set the CPUs of its cores. No set stays empty, and they are disjoint unless
 * there are fewer cores than ranks.
 */
void cores_divide(const struct division *division, hwloc_bitmap_t *cpus_by_rank);

#endif
