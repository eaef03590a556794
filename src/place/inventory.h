/* The inventory of a node: cores, memory, GPUs and NICs. Sets and objects are the topology's. */
#ifndef RANKUP_PLACE_INVENTORY_H
#define RANKUP_PLACE_INVENTORY_H

#include <hwloc.h>
#include <stdbool.h>

#include "util/error.h"
#include "util/number.h"
#include "util/text.h"

enum { GPUS_MAX = 256, NICS_MAX = 256, UUID_MAX = 64 };

enum vendor { VENDOR_NVIDIA, VENDOR_AMD, VENDORS };

/* Ever wider sets of CPUs around a GPU. */
enum scope { SCOPE_NEAR, SCOPE_NUMA, SCOPE_PACKAGE, SCOPES };

struct core {
    hwloc_const_cpuset_t cpus;
    hwloc_obj_t cache; /* its L3, or else the object that its memory hangs on */
};

struct gpu {
    char pci[PCI_NAME_MAX];
    char uuid[UUID_MAX]; /* "GPU-...", or empty if unknown */
    enum vendor vendor;
    unsigned model;
    int minor;          /* of /dev/nvidiaN or /dev/dri/renderDN; -1 if unknown */
    int runtime_order;  /* AMD's runtime does not count in PCI order; -1 if unknown */
    hwloc_obj_t device; /* NULL if only the driver lists it */
    bool located;       /* scopes is valid */
    hwloc_const_cpuset_t scopes[SCOPES];
};

struct nic {
    char name[64];
    hwloc_obj_t device;
    double speed; /* in GB/s, of the slower of its PCIe link and its ports; 0 if unknown */
    bool infiniband;
    bool was_down; /* on the day when the topology was read */
};

struct machine {
    hwloc_topology_t topology;
    struct core *cores; /* in topological order */
    int core_count;
    hwloc_nodeset_t memory; /* ordinary memory that the job may use */
    struct gpu gpus[GPUS_MAX];
    int gpu_count;
    struct nic nics[NICS_MAX]; /* see adapters_list */
    int nic_count;
    bool has_rdma;
};

static inline void pci_name(hwloc_obj_t device, char name[PCI_NAME_MAX])
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;

    (void)format_into(name, PCI_NAME_MAX, "%04x:%02x:%02x.%x", pci->domain, pci->bus, pci->dev,
                      pci->func);
}

#endif
