/* Makes a node's inventory, and looks things up in it. */
#ifndef RANKUP_PLACE_MACHINE_H
#define RANKUP_PLACE_MACHINE_H

#include "place/inventory.h"

/* From an hwloc XML file, or for NULL from this machine. No GPU driver is started. */
struct machine *machine_load(const char *file, struct error *err);
void machine_free(struct machine *machine);
/* Gives -1, with the reason for a machine that has more than GPUS_MAX. */
int machine_refuse_gpu_count(struct error *err);
/* Puts the GPUs in the order in which their runtime counts them. */
void machine_sort_gpus(struct machine *machine);
/* NULL if there is none at that address. */
struct gpu *machine_find_gpu(struct machine *machine, const char *pci);
/* Adds to nodes the usable memory that is closest to the object. */
void machine_memory_near(const struct machine *machine, hwloc_obj_t object, hwloc_nodeset_t nodes);

#endif
