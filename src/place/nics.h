/* Pairs GPUs, or ranks without one, with their nearest NICs. Pure. */
#ifndef RANKUP_PLACE_NICS_H
#define RANKUP_PLACE_NICS_H

#include <stdbool.h>

#include "place/machine.h"

struct nic_user {
    int rank;
    hwloc_obj_t anchor;  /* a GPU's PCI device, or the object above a rank's cores */
    bool nics[NICS_MAX]; /* out: by index in the machine */
};

/* Users with the same nearest NICs divide them, or take turns if there are too few. */
int nics_assign(const struct machine *machine, struct nic_user *users, int count,
                struct error *err);

#endif
