/* What a picture needs to know of a machine. */
#ifndef RANKUP_PLACE_SKETCH_H
#define RANKUP_PLACE_SKETCH_H

#include <jansson.h>

#include "place/machine.h"

/*
 * An array of the NUMA nodes that have cores, in topological order. Each has package, numa, gpus
 * (PCI addresses), nics (names) and cores, each of them [first CPU, cache, local rank]. The rank is
 * -1 for a core that the job has and no rank uses, and -2 for one outside the pool.
 */
json_t *sketch_make(const struct machine *machine, hwloc_const_cpuset_t pool,
                    const hwloc_bitmap_t *cpus_by_rank, int ranks);

enum { SKETCH_UNUSED = -1, SKETCH_WITHHELD = -2 };

#endif
