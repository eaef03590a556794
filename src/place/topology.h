/* Loads an hwloc topology, with PCI devices and with the CPUs that the job may not use. */
#ifndef RANKUP_PLACE_TOPOLOGY_H
#define RANKUP_PLACE_TOPOLOGY_H

#include <hwloc.h>

#include "util/error.h"

/* From an XML file, or for NULL from this machine. The caller destroys it. */
hwloc_topology_t topology_load(const char *file, struct error *err);

#endif
