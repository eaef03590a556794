#include "place/sketch.h"

#include "util/json.h"

static int owner_of(const struct core *core, hwloc_const_cpuset_t pool, const hwloc_bitmap_t *cpus,
                    int ranks)
{
    for (int rank = 0; rank < ranks; rank++) {
        if (hwloc_bitmap_intersects(core->cpus, cpus[rank]))
            return rank;
    }
    return hwloc_bitmap_intersects(core->cpus, pool) ? SKETCH_UNUSED : SKETCH_WITHHELD;
}

/* The lowest NUMA node of the object: any GPU memory there has a higher number. */
static int numa_of(hwloc_obj_t object)
{
    while (object->parent && (!object->nodeset || hwloc_bitmap_iszero(object->nodeset)))
        object = object->parent;
    return hwloc_bitmap_first(object->nodeset);
}

/* The box of that NUMA node, or else the first. */
static json_t *box_of(const json_t *boxes, int numa)
{
    for (size_t i = 0; i < json_array_size(boxes); i++) {
        if (int_in(json_array_get(boxes, i), "numa") == numa)
            return json_array_get(boxes, i);
    }
    return json_array_get(boxes, 0);
}

static void add_name(const json_t *boxes, hwloc_obj_t device, const char *key, const char *name)
{
    json_t *box = box_of(boxes, device ? numa_of(device) : -1);

    if (box)
        (void)json_array_append_new(json_object_get(box, key), json_string(name));
}

json_t *sketch_make(const struct machine *machine, hwloc_const_cpuset_t pool,
                    const hwloc_bitmap_t *cpus_by_rank, int ranks)
{
    json_t *boxes = json_array();
    json_t *box = NULL;

    for (int i = 0, last_numa = -1, last_package = -1; i < machine->core_count; i++) {
        const struct core *core = &machine->cores[i];
        int cpu = hwloc_bitmap_first(core->cpus);
        hwloc_obj_t pu = hwloc_get_pu_obj_by_os_index(machine->topology, (unsigned)cpu);
        hwloc_obj_t socket =
            hwloc_get_ancestor_obj_by_type(machine->topology, HWLOC_OBJ_PACKAGE, pu);
        int package = socket ? (int)socket->logical_index : 0;
        if (!box || numa_of(pu) != last_numa || package != last_package) {
            last_numa = numa_of(pu);
            last_package = package;
            box = json_pack("{sisis[]s[]s[]}", "package", package, "numa", last_numa, "cores",
                            "gpus", "nics");
            (void)json_array_append_new(boxes, box);
        }
        json_t *entry = json_pack("[iii]", cpu, (int)core->cache->logical_index,
                                  owner_of(core, pool, cpus_by_rank, ranks));
        (void)json_array_append_new(json_object_get(box, "cores"), entry);
    }
    for (int i = 0; i < machine->gpu_count; i++)
        add_name(boxes, machine->gpus[i].device, "gpus", machine->gpus[i].pci);
    for (int i = 0; i < machine->nic_count; i++)
        add_name(boxes, machine->nics[i].device, "nics", machine->nics[i].name);
    return boxes;
}
