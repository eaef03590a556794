/* Generates hwloc XML for machines that the tests make up. */
#ifndef RANKUP_TESTS_FIXTURE_H
#define RANKUP_TESTS_FIXTURE_H

#include <stdbool.h>
#include <stdio.h>

#include "place/machine.h"

enum { FIXTURE_GPUS_MAX = 16, FIXTURE_NOWHERE = -1 };

/*
 * Core c has CPUs c * stride, (c + all cores) * stride and so on, as Linux numbers them. GPU g is
 * at 0000:(10 + 8 * g, in hex):00.0. Each has a NIC mlx5_g on its switch, and with uuids the UUID
 * GPU-abcg0000-1111. NUMA node 0 also has a management display adapter and an NVSwitch.
 */
struct fixture {
    const char *name;
    int packages;
    int nodes_per_package;
    int caches_per_node;
    int cores_per_cache;
    int threads;
    int gpus;
    int gpu_node[FIXTURE_GPUS_MAX]; /* or FIXTURE_NOWHERE */
    int stride;                     /* 0 counts as 1 */
    unsigned memoryless;            /* a bit for each node */
    bool gpu_memory;     /* each node has a second one, of GPU memory, and an empty one */
    bool gpus_on_caches; /* one on each L3 cache, in reverse order */
    bool uuids;
    bool amd;
};

/* NULL if there is none of that name. */
const struct fixture *fixture_named(const char *name);
void fixture_write(const struct fixture *fixture, FILE *out);
/* Aborts on failure. */
struct machine *fixture_load(const struct fixture *fixture);

enum fixture_link { LINK_INFINIBAND, LINK_RDMA_ETHERNET, LINK_ETHERNET };

struct fixture_nic {
    const char *name;
    enum fixture_link link;
    double speed;   /* of its PCIe link, in GB/s */
    int port_state; /* 0 to leave it out */
    bool far;       /* on a host bridge of its own */
};

/* A machine of one core, with all these GPUs and NICs on one switch. */
struct machine *fixture_load_switch(int gpus, const struct fixture_nic *nics, int nic_count,
                                    struct error *err);

#endif
