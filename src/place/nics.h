/* Pairs GPUs, or ranks without one, with their nearest NICs. Pure. */
#ifndef RANKUP_PLACE_NICS_H
#define RANKUP_PLACE_NICS_H

#include "place/machine.h"

struct nic_user {
    int rank;
    hwloc_obj_t anchor; /* a GPU's PCI device, or the object above a rank's cores */
};

/*
 * Users with the same nearest NICs divide the fast ones, or take turns if there are too few. Adds
 * to each rank's set the indexes of its NICs in the machine.
 */
void nics_assign(const struct machine *machine, const struct nic_user *users, int count,
                 hwloc_bitmap_t *nics_by_rank);

#endif
