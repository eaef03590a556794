#include "place/machine.h"

#include <stdlib.h>
#include <string.h>

#include "place/adapters.h"
#include "place/topology.h"
#include "util/memory.h"
#include "util/number.h"
#include "util/text.h"

enum { PCI_NVIDIA = 0x10de, PCI_AMD = 0x1002 };
enum {
    CLASS_VGA = 0x0300,
    CLASS_3D = 0x0302,
    CLASS_DISPLAY = 0x0380,
    CLASS_ACCELERATOR = 0x1200,
};

static hwloc_obj_t next_of(const struct machine *machine, hwloc_obj_type_t type, hwloc_obj_t last)
{
    return hwloc_get_next_obj_by_type(machine->topology, type, last);
}

static void list_cores(struct machine *machine)
{
    unsigned threads = hwloc_get_nbobjs_by_depth(
        machine->topology, hwloc_get_type_depth(machine->topology, HWLOC_OBJ_PU));

    machine->cores = allocate(threads, sizeof(struct core));
    for (hwloc_obj_t pu = NULL, last = NULL; (pu = next_of(machine, HWLOC_OBJ_PU, pu));) {
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(machine->topology, HWLOC_OBJ_CORE, pu);
        hwloc_obj_t cache = pu;
        if (core && core == last)
            continue;
        last = core;
        while (cache->parent && cache->type != HWLOC_OBJ_L3CACHE && !cache->memory_arity)
            cache = cache->parent;
        machine->cores[machine->core_count++] =
            (struct core){.cpus = core ? core->cpuset : pu->cpuset, .cache = cache};
    }
}

/*
 * GPU memory, HBM and CXL memory have a subtype, or no CPUs, or they borrow the CPUs of an
 * ordinary node. Linux numbers the nodes with CPUs of their own first.
 */
static bool is_ordinary(const struct machine *machine, hwloc_obj_t node)
{
    if ((node->subtype && strcmp(node->subtype, "DRAM") != 0) ||
        hwloc_obj_get_info_by_name(node, "PCIBusID"))
        return false;
    /* A topology that was cut down to a job's CPUs has ordinary nodes without any, but with
     * devices. */
    if (hwloc_bitmap_iszero(node->cpuset))
        return !hwloc_bitmap_iszero(node->complete_cpuset) ||
               (hwloc_bitmap_iszero(node->parent->cpuset) && node->parent->io_arity);
    for (hwloc_obj_t other = NULL; (other = next_of(machine, HWLOC_OBJ_NUMANODE, other));) {
        if (other->os_index < node->os_index && !other->subtype &&
            hwloc_bitmap_intersects(other->cpuset, node->cpuset))
            return false;
    }
    return true;
}

static void list_memory(struct machine *machine)
{
    hwloc_const_nodeset_t allowed = hwloc_topology_get_allowed_nodeset(machine->topology);
    bool sizes_known = hwloc_get_root_obj(machine->topology)->total_memory > 0;

    machine->memory = must_have(hwloc_bitmap_alloc());
    for (hwloc_obj_t node = NULL; (node = next_of(machine, HWLOC_OBJ_NUMANODE, node));) {
        if (is_ordinary(machine, node) && hwloc_bitmap_isset(allowed, node->os_index) &&
            (node->attr->numanode.local_memory || !sizes_known))
            must_succeed(hwloc_bitmap_set(machine->memory, node->os_index));
    }
}

void machine_memory_near(const struct machine *machine, hwloc_obj_t object, hwloc_nodeset_t nodes)
{
    while (object &&
           (!object->nodeset || !hwloc_bitmap_intersects(object->nodeset, machine->memory)))
        object = object->parent;
    if (!object)
        return;
    must_succeed(hwloc_bitmap_or(nodes, nodes, object->nodeset));
    must_succeed(hwloc_bitmap_and(nodes, nodes, machine->memory));
}

static void locate(const struct machine *machine, struct gpu *gpu)
{
    hwloc_obj_t near = hwloc_get_non_io_ancestor_obj(machine->topology, gpu->device);
    hwloc_obj_t package =
        hwloc_get_ancestor_obj_by_type(machine->topology, HWLOC_OBJ_PACKAGE, near);
    int nodes_near = 0;
    int nodes = 0;

    gpu->scopes[SCOPE_NEAR] = gpu->scopes[SCOPE_NUMA] = near->cpuset;
    for (hwloc_obj_t node = NULL; (node = next_of(machine, HWLOC_OBJ_NUMANODE, node));) {
        if (!is_ordinary(machine, node))
            continue;
        nodes++;
        if (!hwloc_bitmap_isset(near->nodeset, node->os_index))
            continue;
        nodes_near++;
        if (hwloc_bitmap_isincluded(near->cpuset, node->cpuset))
            gpu->scopes[SCOPE_NUMA] = node->cpuset;
    }
    gpu->scopes[SCOPE_PACKAGE] = package ? package->cpuset : gpu->scopes[SCOPE_NUMA];
    /* A device whose firmware names no node hangs on the whole machine. */
    gpu->located = near->parent || nodes < 2 || nodes_near < nodes;
}

static bool is_gpu(const struct hwloc_pcidev_attr_s *pci)
{
    bool draws = pci->class_id == CLASS_VGA || pci->class_id == CLASS_3D;

    if (pci->vendor_id == PCI_AMD) {
        /* The ES1000, a management display adapter, has the vendor and class of a Radeon. */
        bool management = pci->device_id == 0x515e || pci->device_id == 0x5969;
        return (draws && !management) || pci->class_id == CLASS_DISPLAY ||
               pci->class_id == CLASS_ACCELERATOR;
    }
    return pci->vendor_id == PCI_NVIDIA && draws;
}

/* An XML file that was made with hwloc's driver backends holds what the driver would say. */
static void read_os_devices(struct gpu *gpu)
{
    for (hwloc_obj_t child = gpu->device->io_first_child; child; child = child->next_sibling) {
        const char *nvidia = hwloc_obj_get_info_by_name(child, "NVIDIAUUID");
        const char *amd = hwloc_obj_get_info_by_name(child, "AMDUUID");
        long order;
        if (nvidia || amd)
            (void)format_into(gpu->uuid, sizeof(gpu->uuid), "%s%s", nvidia ? "" : "GPU-",
                              nvidia ? nvidia : amd);
        if (child->name && starts_with(child->name, "rsmi") &&
            parse_number(child->name + strlen("rsmi"), 0, GPUS_MAX, &order))
            gpu->runtime_order = (int)order;
    }
}

static void add_gpu(struct machine *machine, hwloc_obj_t device)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    struct gpu *gpu = &machine->gpus[machine->gpu_count++];

    *gpu = (struct gpu){
        .vendor = pci->vendor_id == PCI_AMD ? VENDOR_AMD : VENDOR_NVIDIA,
        .model = pci->device_id,
        .minor = -1,
        .runtime_order = -1,
        .device = device,
    };
    pci_name(device, gpu->pci);
    read_os_devices(gpu);
    locate(machine, gpu);
}

int machine_refuse_gpu_count(struct error *err)
{
    return fail(err,
                "this node has more GPUs than the limit of %d; give --topology a file with only "
                "those that the job uses",
                GPUS_MAX);
}

static int list_gpus(struct machine *machine, struct error *err)
{
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_pcidev(machine->topology, device));) {
        if (!is_gpu(&device->attr->pcidev))
            continue;
        if (machine->gpu_count == GPUS_MAX)
            return machine_refuse_gpu_count(err);
        add_gpu(machine, device);
    }
    machine_sort_gpus(machine);
    return 0;
}

static int compare_gpus(const void *left, const void *right)
{
    const struct gpu *a = left;
    const struct gpu *b = right;

    if (a->runtime_order != b->runtime_order)
        return a->runtime_order - b->runtime_order;
    /* A domain may have more than four digits. */
    if (strlen(a->pci) != strlen(b->pci))
        return (int)strlen(a->pci) - (int)strlen(b->pci);
    return strcmp(a->pci, b->pci);
}

void machine_sort_gpus(struct machine *machine)
{
    qsort(machine->gpus, (size_t)machine->gpu_count, sizeof(struct gpu), compare_gpus);
}

struct gpu *machine_find_gpu(struct machine *machine, const char *pci)
{
    for (int i = 0; i < machine->gpu_count; i++) {
        if (strcmp(machine->gpus[i].pci, pci) == 0)
            return &machine->gpus[i];
    }
    return NULL;
}

struct machine *machine_load(const char *file, struct error *err)
{
    hwloc_topology_t topology = topology_load(file, err);

    if (!topology)
        return NULL;
    struct machine *machine = allocate(1, sizeof(*machine));
    machine->topology = topology;
    list_cores(machine);
    list_memory(machine);
    adapters_list(machine, NULL);
    if (list_gpus(machine, err) == 0)
        return machine;
    machine_free(machine);
    return NULL;
}

void machine_free(struct machine *machine)
{
    if (!machine)
        return;
    hwloc_bitmap_free(machine->memory);
    free(machine->cores);
    hwloc_topology_destroy(machine->topology);
    free(machine);
}
