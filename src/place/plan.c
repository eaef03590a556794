#include "place/plan.h"

#include <stdlib.h>
#include <string.h>

#include "place/cores.h"
#include "place/devices.h"
#include "place/kernel.h"
#include "place/nics.h"
#include "place/sketch.h"
#include "util/json.h"
#include "util/memory.h"

/* The arrays are by local rank, but for pool_cores, claims and nic_users. */
struct plan {
    struct machine *machine;
    const struct place_request *request;
    const struct place_options *options;
    int ranks;
    struct task *tasks;
    struct rank_devices *devices;
    hwloc_bitmap_t *inherited;
    hwloc_bitmap_t *cpus;
    hwloc_bitmap_t *mems;
    hwloc_bitmap_t *nics;
    hwloc_bitmap_t pool;
    struct core *pool_cores;
    int pool_core_count;
    struct claim *claims; /* one for each driven GPU; none if the place of any is unknown */
    int claim_count;
    struct nic_user *nic_users;
    int nic_user_count;
    bool binds;
    struct strlist warnings;
};

static hwloc_bitmap_t *alloc_sets(int count)
{
    hwloc_bitmap_t *sets = allocate((size_t)count + 1, sizeof(hwloc_bitmap_t));

    for (int i = 0; i < count; i++)
        sets[i] = must_have(hwloc_bitmap_alloc());
    return sets;
}

static void free_sets(hwloc_bitmap_t *sets)
{
    for (int i = 0; sets[i]; i++)
        hwloc_bitmap_free(sets[i]);
    free(sets);
}

static void release(struct plan *plan)
{
    for (int rank = 0; rank < plan->ranks; rank++)
        text_free(&plan->devices[rank].list);
    free(plan->tasks);
    free(plan->devices);
    free(plan->pool_cores);
    free(plan->claims);
    free(plan->nic_users);
    hwloc_bitmap_free(plan->pool);
    free_sets(plan->inherited);
    free_sets(plan->cpus);
    free_sets(plan->mems);
    free_sets(plan->nics);
    strlist_free(&plan->warnings);
}

/* For another machine, this process's mask and device files say nothing. */
static int read_mask(struct plan *plan, int rank, struct error *err)
{
    struct task *task = &plan->tasks[rank];
    hwloc_bitmap_t mask = plan->inherited[rank];
    hwloc_topology_t topology = plan->machine->topology;

    if (!plan->request->offline)
        return cpu_list_parse(task->cpus, mask, err);
    task->device_files = NULL;
    task->user_cpus = task->user_memory = task->low_memlock = false;
    task->step_gpus = 0;
    if (!plan->options->cpus) {
        must_succeed(hwloc_bitmap_copy(mask, hwloc_topology_get_allowed_cpuset(topology)));
        return 0;
    }
    if (cpu_list_parse(plan->options->cpus, mask, err) < 0)
        return fail(err, "--cpus: %s", err->text);
    must_succeed(hwloc_bitmap_and(mask, mask, hwloc_topology_get_topology_cpuset(topology)));
    if (hwloc_bitmap_iszero(mask))
        return fail(err, "--cpus %s names none of the machine's CPUs", plan->options->cpus);
    return 0;
}

static int read_tasks(struct plan *plan, const json_t *tasks, struct error *err)
{
    for (int rank = 0; rank < plan->ranks; rank++) {
        if (task_unpack(json_array_get(tasks, (size_t)rank), &plan->tasks[rank], err) < 0 ||
            read_mask(plan, rank, err) < 0)
            return -1;
        must_succeed(hwloc_bitmap_or(plan->pool, plan->pool, plan->inherited[rank]));
        if (plan->options->visible != VISIBLE_NONE &&
            visible_read(plan->machine, &plan->tasks[rank], &plan->devices[rank].visible,
                         &plan->warnings, err) < 0)
            return -1;
    }
    for (int i = 0; i < plan->machine->core_count; i++) {
        if (hwloc_bitmap_intersects(plan->machine->cores[i].cpus, plan->pool))
            plan->pool_cores[plan->pool_core_count++] = plan->machine->cores[i];
    }
    return 0;
}

static int count_driven(const struct plan *plan)
{
    int count = 0;

    for (int rank = 0; rank < plan->ranks; rank++)
        count += plan->devices[rank].count;
    return count;
}

/* The runtime is asked from the planner's own device cgroup, so that must be everyone's. */
static void identify_unknown(struct plan *plan, identify_gpus *identify)
{
    struct visible_gpu **unknown =
        allocate((size_t)count_driven(plan), sizeof(struct visible_gpu *));
    const char *files = plan->tasks[0].device_files;
    bool one_cgroup = true;
    int count = 0;

    for (int rank = 0; rank < plan->ranks; rank++) {
        one_cgroup &= !files || strcmp(files, plan->tasks[rank].device_files) == 0;
        for (int nth = 0; nth < plan->devices[rank].count; nth++) {
            struct visible_gpu *entry =
                (struct visible_gpu *)devices_driven(&plan->devices[rank], nth);
            if (!entry->gpu)
                unknown[count++] = entry;
        }
    }
    if (identify && count && one_cgroup)
        identify(plan->machine, unknown, count, plan->request);
    free(unknown);
}

static void list_claims(struct plan *plan)
{
    unsigned most = (unsigned)(count_driven(plan) + plan->ranks);

    plan->claims = allocate(most, sizeof(*plan->claims));
    plan->nic_users = allocate(most, sizeof(*plan->nic_users));
    for (int rank = 0; rank < plan->ranks; rank++) {
        for (int nth = 0; nth < plan->devices[rank].count; nth++) {
            const struct visible_gpu *entry = devices_driven(&plan->devices[rank], nth);
            if (entry->gpu && entry->gpu->located) {
                struct claim *claim = &plan->claims[plan->claim_count++];
                claim->rank = rank;
                memcpy(claim->scopes, entry->gpu->scopes, sizeof(claim->scopes));
                continue;
            }
            if (plan->options->bind != BIND_NONE && !plan->request->per_node)
                strlist_add(&plan->warnings,
                            "cannot tell where GPU %s sits, since %s, so the cores are split "
                            "evenly; --topology FILE can supply the layout",
                            entry->name,
                            entry->gpu ? "the firmware gives it no NUMA node"
                                       : "neither the PCI tree nor the driver shows it");
            plan->claim_count = 0;
            return;
        }
    }
}

static int count_cores(const struct plan *plan, hwloc_const_cpuset_t cpus)
{
    int count = 0;

    for (int i = 0; i < plan->pool_core_count; i++)
        count += hwloc_bitmap_intersects(plan->pool_cores[i].cpus, cpus);
    return count;
}

static bool is_near_own_gpu(const struct plan *plan, int rank, const struct core *core)
{
    bool has_claim = false;

    for (int i = 0; i < plan->claim_count; i++) {
        if (plan->claims[i].rank != rank)
            continue;
        if (hwloc_bitmap_intersects(plan->claims[i].scopes[SCOPE_NEAR], core->cpus))
            return true;
        has_claim = true;
    }
    return !has_claim;
}

/* Whether no core is in two inherited masks, or away from its rank's GPU. */
static bool inherited_masks_are_good(const struct plan *plan)
{
    for (int i = 0; i < plan->pool_core_count; i++) {
        int owners = 0;
        for (int rank = 0; rank < plan->ranks; rank++) {
            if (hwloc_bitmap_intersects(plan->inherited[rank], plan->pool_cores[i].cpus) &&
                (++owners > 1 || !is_near_own_gpu(plan, rank, &plan->pool_cores[i])))
                return false;
        }
    }
    return true;
}

static bool should_bind(struct plan *plan)
{
    const struct place_options *options = plan->options;
    bool user_chose = false;

    for (int rank = 0; rank < plan->ranks; rank++)
        user_chose |= plan->tasks[rank].user_cpus;
    if (options->bind == BIND_NONE || plan->request->per_node ||
        (plan->ranks == 1 && !options->gpus_per_rank))
        return false;
    if (!plan->pool_core_count) {
        strlist_add(&plan->warnings,
                    "the topology has none of the job's CPUs, so no rank is bound; "
                    "check that --topology describes this machine");
        return false;
    }
    return options->bind == BIND_NEAR || !(user_chose || inherited_masks_are_good(plan));
}

static void plan_cpus(struct plan *plan)
{
    const struct division division = {
        .cores = plan->pool_cores,
        .core_count = plan->pool_core_count,
        .claims = plan->claims,
        .claim_count = plan->claim_count,
        .ranks = plan->ranks,
        .near_only = plan->options->bind == BIND_NEAR,
    };

    plan->binds = should_bind(plan);
    if (plan->binds)
        cores_divide(&division, plan->cpus);
    for (int rank = 0; rank < plan->ranks; rank++) {
        hwloc_bitmap_t cpus = plan->cpus[rank];
        must_succeed(plan->binds ? hwloc_bitmap_and(cpus, cpus, plan->pool)
                                 : hwloc_bitmap_copy(cpus, plan->inherited[rank]));
    }
}

static void warn_of_poor_cores(struct plan *plan)
{
    bool one_core = false;
    bool stranded = false;

    if (plan->options->bind == BIND_NONE || !plan->pool_core_count)
        return;
    for (int rank = 0; rank < plan->ranks; rank++)
        one_core |= plan->devices[rank].count && count_cores(plan, plan->cpus[rank]) == 1;
    for (int i = 0; i < plan->claim_count; i++)
        stranded |= !hwloc_bitmap_intersects(plan->claims[i].scopes[SCOPE_NUMA], plan->pool);
    if (plan->pool_core_count < plan->ranks)
        strlist_add(&plan->warnings,
                    "%d ranks share %d core%s; ask for more with --cpus-per-task, or start fewer "
                    "ranks",
                    plan->ranks, plan->pool_core_count, plural(plan->pool_core_count));
    else if (one_core)
        strlist_add(&plan->warnings, "a GPU rank has only one core for its data loaders and NCCL's "
                                     "threads; ask for more with srun --cpus-per-task");
    if (stranded)
        strlist_add(
            &plan->warnings,
            "the job was granted no core near some rank's GPU, so that rank runs on distant "
            "ones; ask Slurm with --gres-flags=enforce-binding or --exclusive");
}

/* Memory and NICs go by the rank's GPUs, or by its cores if it has none whose place is known. */
static void plan_memory_and_nics(struct plan *plan)
{
    for (int rank = 0; rank < plan->ranks; rank++) {
        const struct rank_devices *devices = &plan->devices[rank];
        bool by_gpus = plan->claim_count && devices->count;
        for (int nth = 0; nth < (by_gpus ? devices->count : 1); nth++) {
            hwloc_obj_t anchor =
                by_gpus ? devices_driven(devices, nth)->gpu->device
                        : hwloc_get_obj_covering_cpuset(plan->machine->topology, plan->cpus[rank]);
            if (!anchor)
                continue;
            machine_memory_near(plan->machine, anchor, plan->mems[rank]);
            plan->nic_users[plan->nic_user_count++] =
                (struct nic_user){.rank = rank, .anchor = anchor};
        }
    }
    for (int rank = 0; rank < plan->ranks && plan->machine->has_rdma; rank++) {
        if (plan->tasks[rank].low_memlock)
            strlist_add(&plan->warnings,
                        "the hard limit on locked memory is under 1 GiB, too low for RDMA; ask the "
                        "admin for LimitMEMLOCK=infinity on slurmd, and use srun --propagate=NONE");
    }
    nics_assign(plan->machine, plan->nic_users, plan->nic_user_count, plan->nics);
}

static const char *memory_policy(const struct plan *plan, int rank)
{
    int nodes = hwloc_bitmap_weight(plan->mems[rank]);
    int membind = plan->options->membind;

    if (membind == MEMBIND_STRICT && nodes > 0)
        return "bind";
    /* Among several nodes, the kernel's default already takes the one of the running core. */
    if (membind == MEMBIND_PREFERRED && nodes == 1 && !plan->tasks[rank].user_memory)
        return "preferred";
    return "inherited";
}

static json_t *pack_environment(const struct plan *plan, int rank)
{
    const struct rank_devices *devices = &plan->devices[rank];
    const char *list = text_view(&devices->list);

    if (!devices->rewrite || plan->options->bind_only)
        return json_object();
    if (visible_vendor(plan->machine, &plan->tasks[rank]) == VENDOR_NVIDIA)
        return json_pack("{so}", "CUDA_VISIBLE_DEVICES", string_of_any_bytes(list));
    /* An empty ROCR_VISIBLE_DEVICES counts as unset in some ROCm releases. */
    return json_pack("{soss?sn}", "ROCR_VISIBLE_DEVICES", string_of_any_bytes(list),
                     "HIP_VISIBLE_DEVICES", list[0] ? NULL : "-1", "CUDA_VISIBLE_DEVICES");
}

static json_t *pack_rank(const struct plan *plan, int rank)
{
    const struct rank_devices *devices = &plan->devices[rank];
    json_t *mems = json_array(), *gpus = json_array(), *nics = json_array();
    char *cpus = cpu_list_format(plan->cpus[rank]);
    int cores = count_cores(plan, plan->cpus[rank]);

    for (int node = -1; (node = hwloc_bitmap_next(plan->mems[rank], node)) >= 0;)
        (void)json_array_append_new(mems, json_integer(node));
    for (int nth = 0; nth < devices->count; nth++) {
        const struct visible_gpu *entry = devices_driven(devices, nth);
        (void)json_array_append_new(
            gpus, json_pack("{ss?siso}", "pci", entry->gpu ? entry->gpu->pci : NULL, "index",
                            devices->indexes[nth], "name", string_of_any_bytes(entry->name)));
    }
    for (int nic = -1; (nic = hwloc_bitmap_next(plan->nics[rank], nic)) >= 0;)
        (void)json_array_append_new(nics, json_string(plan->machine->nics[nic].name));
    json_t *packed =
        json_pack("{sssisbsosssosbsoso}", "cpus", cpus, "cores",
                  cores ? cores : hwloc_bitmap_weight(plan->cpus[rank]), "bind", plan->binds,
                  "mems", mems, "mempolicy", memory_policy(plan, rank), "gpus", gpus, "mig",
                  devices->mig, "nics", nics, "env", pack_environment(plan, rank));
    free(cpus);
    return packed;
}

static json_t *pack(const struct plan *plan)
{
    json_t *ranks = json_array(), *warnings = json_array();

    for (int rank = 0; rank < plan->ranks; rank++)
        (void)json_array_append_new(ranks, pack_rank(plan, rank));
    for (size_t i = 0; i < plan->warnings.count; i++) {
        char text[ERROR_TEXT_MAX];
        size_t first = 0;
        while (strcmp(plan->warnings.items[first], plan->warnings.items[i]) != 0)
            first++;
        copy_printable(text, sizeof(text), plan->warnings.items[i]);
        if (first == i)
            (void)json_array_append_new(warnings, json_string(text));
    }
    json_t *packed = json_pack("{soso}", "ranks", ranks, "warnings", warnings);
    if (plan->request->sketch)
        (void)json_object_set_new(packed, "sketch",
                                  sketch_make(plan->machine, plan->pool, plan->cpus, plan->ranks));
    return packed;
}

json_t *plan_make(struct machine *machine, const struct place_request *request, const json_t *tasks,
                  identify_gpus *identify, struct error *err)
{
    int ranks = (int)json_array_size(tasks);
    struct plan plan = {
        .machine = machine,
        .request = request,
        .options = request->options,
        .ranks = ranks,
        .tasks = allocate((size_t)ranks, sizeof(struct task)),
        .devices = allocate((size_t)ranks, sizeof(struct rank_devices)),
        .inherited = alloc_sets(ranks),
        .cpus = alloc_sets(ranks),
        .mems = alloc_sets(ranks),
        .nics = alloc_sets(ranks),
        .pool = must_have(hwloc_bitmap_alloc()),
        .pool_cores = allocate((size_t)machine->core_count, sizeof(struct core)),
    };
    json_t *packed = NULL;

    if (read_tasks(&plan, tasks, err) == 0 &&
        devices_assign(request, plan.tasks, plan.devices, ranks, &plan.warnings, err) == 0) {
        identify_unknown(&plan, identify);
        list_claims(&plan);
        plan_cpus(&plan);
        plan_memory_and_nics(&plan);
        warn_of_poor_cores(&plan);
        packed = pack(&plan);
    }
    release(&plan);
    return packed;
}
