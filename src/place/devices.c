#include "place/devices.h"

#include <string.h>

#include "place/driver.h"
#include "util/log.h"

struct node {
    const struct place_request *request;
    const struct place_options *options;
    const struct task *tasks;
    struct rank_devices *ranks;
    int count;
    bool isolated; /* a device cgroup hides some ranks' GPUs from others */
    bool mig;      /* some rank was given a MIG instance */
    struct strlist *warnings;

    /* All of the node's GPUs: the driven ones in rank order, then the idle ones. */
    struct {
        const struct visible_gpu *entry;
        int rank; /* the first that sees it */
    } all[VISIBLE_MAX];
    int all_count;
    int driven_count;
    bool shared;
};

const struct visible_gpu *devices_driven(const struct rank_devices *rank, int nth)
{
    return &rank->visible.items[(rank->first + nth) % rank->visible.count];
}

static bool same_cgroup(const struct node *node, int a, int b)
{
    const char *files_a = node->tasks[a].device_files;
    const char *files_b = node->tasks[b].device_files;

    return !files_a || !files_b || strcmp(files_a, files_b) == 0;
}

static bool same_list(const struct node *node, int a, int b)
{
    const struct visible *list_a = &node->ranks[a].visible;
    const struct visible *list_b = &node->ranks[b].visible;
    bool same = list_a->count == list_b->count && (!node->isolated || same_cgroup(node, a, b));

    for (int i = 0; same && i < list_a->count; i++)
        same = visible_same_gpu(&list_a->items[i], &list_b->items[i]);
    return same;
}

static int find_first_alike(const struct node *node, int local)
{
    int other = 0;

    while (other < local &&
           (node->ranks[other].first_alike != other || !same_list(node, local, other)))
        other++;
    return other;
}

/* Ranks that were given the same list take blocks of it in turn. */
static int choose_block(struct node *node, int local, struct error *err)
{
    struct rank_devices *rank = &node->ranks[local];
    int wanted = node->request->per_node ? 0 : node->options->gpus_per_rank;
    int available = rank->visible.count;
    int before = 0;
    int sharers = 1;

    if (wanted > available && !node->options->bind_only)
        return fail(err,
                    "--gpus-per-rank is %d, but local rank %d sees %d GPU%s; lower it, or ask for "
                    "more GPUs",
                    wanted, local, available, plural(available));
    if (!available)
        return 0;
    for (int other = 0; other < node->count; other++) {
        bool shares = other != local && node->ranks[other].first_alike == rank->first_alike;
        sharers += shares;
        before += shares && other < local;
    }
    if (wanted > 0)
        rank->count = wanted < available ? wanted : available;
    else if (sharers < available && (wanted == COUNT_AUTO || sharers == 1))
        rank->count = available / sharers;
    else
        rank->count = 1;
    rank->first = before * rank->count % available;
    return 0;
}

/* In different cgroups, one index is two GPUs, and one GPU may be two MIG instances. */
static bool comparable(const struct node *node, int rank, const struct visible_gpu *entry,
                       int known)
{
    int other = node->all[known].rank;

    if (!node->isolated || visible_is_mig(entry) || same_cgroup(node, rank, other))
        return true;
    return entry->gpu && node->all[known].entry->gpu &&
           driver_same_instances(node->tasks[rank].device_files, node->tasks[other].device_files);
}

static int find_or_add(struct node *node, int rank, const struct visible_gpu *entry,
                       struct error *err)
{
    for (int i = 0; i < node->all_count; i++) {
        if (visible_same_gpu(node->all[i].entry, entry) && comparable(node, rank, entry, i))
            return i;
    }
    if (node->all_count == VISIBLE_MAX)
        return fail(
            err,
            "this node's ranks have more GPUs than the limit of %d; ask for fewer on each node",
            VISIBLE_MAX);
    node->all[node->all_count].entry = entry;
    node->all[node->all_count].rank = rank;
    return node->all_count++;
}

static int join_lists(struct node *node, struct error *err)
{
    int claims = 0;

    for (int local = 0; local < node->count; local++) {
        struct rank_devices *rank = &node->ranks[local];
        for (int nth = 0; nth < rank->count; nth++, claims++) {
            if ((rank->indexes[nth] = find_or_add(node, local, devices_driven(rank, nth), err)) < 0)
                return -1;
        }
    }
    node->driven_count = node->all_count;
    node->shared = claims > node->driven_count;
    for (int local = 0; local < node->count; local++) {
        const struct rank_devices *rank = &node->ranks[local];
        for (int i = 0; rank->first_alike == local && i < rank->visible.count; i++) {
            node->mig |= visible_is_mig(&rank->visible.items[i]);
            if (find_or_add(node, local, &rank->visible.items[i], err) < 0)
                return -1;
        }
    }
    return 0;
}

/* CUDA may show a process only the first MIG instance of its list. */
static bool shows_own_only(const struct node *node)
{
    return (node->options->visible == VISIBLE_OWN || node->mig) && !node->options->bind_only;
}

static void add_name(struct text *list, const struct visible_gpu *entry)
{
    text_add(list, "%s%s", list->length ? "," : "", entry->name);
}

/* CUDA reads one kind of entry in a list, so lists of indexes and of UUIDs cannot be joined. */
static bool can_join(const struct node *node)
{
    for (int i = 1; i < node->all_count; i++) {
        char first = node->all[0].entry->name[0];
        char other = node->all[i].entry->name[0];
        if (first != other && (first > '9' || other > '9'))
            return false;
    }
    return !node->isolated && !node->options->bind_only;
}

static void set_visible_list(const struct node *node, struct rank_devices *rank)
{
    const struct visible *given = &rank->visible;
    struct text as_given = {0};

    for (int i = 0; i < given->count; i++)
        add_name(&as_given, &given->items[i]);
    rank->mig = node->mig;
    if (shows_own_only(node)) {
        for (int nth = 0; nth < rank->count; nth++) {
            add_name(&rank->list, devices_driven(rank, nth));
            rank->indexes[nth] = nth;
        }
    } else if (can_join(node)) {
        for (int i = 0; i < node->all_count; i++)
            add_name(&rank->list, node->all[i].entry);
    } else {
        text_add(&rank->list, "%s", text_view(&as_given));
        for (int nth = 0; nth < rank->count; nth++)
            rank->indexes[nth] = (rank->first + nth) % given->count;
    }
    rank->rewrite =
        given->needs_rewrite || strcmp(text_view(&rank->list), text_view(&as_given)) != 0;
    text_free(&as_given);
}

static int refuse_misuse(const struct node *node, struct error *err)
{
    const struct place_request *request = node->request;
    int gpus = node->all_count;

    if (node->shared && !node->options->share_gpus)
        return fail(err,
                    "%d ranks on this node would share %d GPU%s, which NCCL refuses by default; "
                    "start fewer ranks (--ntasks-per-node, -n) or ask for more GPUs "
                    "(--gpus-per-node); or use --share-gpus (for NCCL 2.30 and later, with "
                    "NCCL_MULTI_RANK_GPU_ENABLE=1), or --visible-gpus none for a CPU run",
                    node->count, node->driven_count, plural(node->driven_count));
    if (request->job_nodes > 1 && request->job_size == request->job_nodes && gpus > 1 &&
        !request->per_node && !node->options->gpus_per_rank)
        return fail(err,
                    "each node has one task and %d GPUs, as in a script for torchrun, so most "
                    "GPUs would idle. rankup wants one task for each GPU:\n"
                    "    #SBATCH --nodes=%d\n"
                    "    #SBATCH --ntasks-per-node=%d\n"
                    "    #SBATCH --gpus-per-node=%d\n"
                    "and --cpus-per-task divided by %d. If the command starts its own workers, use "
                    "--per-node; if one process drives all GPUs, use --gpus-per-rank %d",
                    gpus, request->job_nodes, gpus, gpus, gpus, gpus);
    return 0;
}

#define OWN_OR_DEVICE                                                                              \
    "use --visible-gpus own, or give the program %%{device}, for set_device and for "              \
    "init_process_group's device_id"

static bool local_rank_misses(const struct node *node)
{
    for (int local = 0; local < node->count; local++) {
        if (node->ranks[local].count && node->ranks[local].indexes[0] != local)
            return !shows_own_only(node);
    }
    return false;
}

static int count_ranks_with_gpus(const struct node *node, int least)
{
    int count = 0;

    for (int local = 0; local < node->count; local++)
        count += node->ranks[local].count >= least;
    return count;
}

static void warn_of_wrong_devices(const struct node *node)
{
    bool blocks = count_ranks_with_gpus(node, 2) > 0;
    const char *why =
        node->shared ? "ranks share GPUs" : "the ranks were given unlike lists of GPUs";

    /* MIG instances have no peer access to lose. */
    if (node->isolated && node->all_count > 1 && !node->mig)
        strlist_add(node->warnings,
                    "a device cgroup hides each rank's GPU from the others, which breaks NCCL's "
                    "peer access%s; use srun --gpus-per-node in place of --gpus-per-task, or add "
                    "--gpu-bind=none, or from Slurm 23.11 --gres-flags=allow-task-sharing",
                    shows_own_only(node) ? "" : " and set_device(LOCAL_RANK)");
    else if (local_rank_misses(node) && blocks && node->options->gpus_per_rank)
        strlist_add(node->warnings, NOTE_PREFIX
                    "with several GPUs a rank, LOCAL_RANK is not the index of a rank's own, yet "
                    "PyTorch's NCCL backend takes it for that from 2.15; " OWN_OR_DEVICE);
    else if (local_rank_misses(node))
        strlist_add(
            node->warnings,
            "set_device(LOCAL_RANK) will not pick every rank's own GPU, since %s; " OWN_OR_DEVICE,
            blocks ? "each task was given several GPUs (say so with --gpus-per-rank auto)" : why);
}

static void warn_of_idle_gpus(const struct node *node)
{
    int idle = node->all_count - node->driven_count;
    int drivers = count_ranks_with_gpus(node, 1);
    int granted = node->tasks[0].step_gpus;

    if (idle)
        strlist_add(node->warnings,
                    "no rank drives %d of the node's %d GPUs; start more ranks (--ntasks-per-node, "
                    "-n), give each more (--gpus-per-rank), or ask for fewer",
                    idle, node->all_count);
    if (node->driven_count > drivers && !node->options->gpus_per_rank && !node->request->per_node)
        strlist_add(
            node->warnings,
            NOTE_PREFIX
            "%d rank%s %d GPUs, so no rank drives %d of them unless the program uses several; "
            "start a rank for each GPU (--ntasks-per-node, -n), or say that it does with "
            "--gpus-per-rank auto",
            drivers, drivers == 1 ? " has" : "s have", node->driven_count,
            node->driven_count - drivers);
    if (node->all_count && granted > node->all_count)
        strlist_add(
            node->warnings,
            NOTE_PREFIX
            "no rank drives or sees %d of the %d GPUs that Slurm gave the step on the node; "
            "start more ranks, check --gpu-bind and the lists of visible GPUs, or ask for fewer",
            granted - node->all_count, granted);
}

int devices_assign(const struct place_request *request, const struct task *tasks,
                   struct rank_devices *ranks, int count, struct strlist *warnings,
                   struct error *err)
{
    struct node node = {.request = request,
                        .options = request->options,
                        .tasks = tasks,
                        .ranks = ranks,
                        .count = count,
                        .warnings = warnings};

    for (int local = 0; local < count; local++) {
        node.isolated |= !same_cgroup(&node, 0, local);
        ranks[local].rewrite = true;
    }
    if (node.options->visible == VISIBLE_NONE)
        return 0;
    for (int local = 0; local < count; local++)
        ranks[local].first_alike = find_first_alike(&node, local);
    for (int local = 0; local < count; local++) {
        if (choose_block(&node, local, err) < 0)
            return -1;
    }
    if (join_lists(&node, err) < 0)
        return -1;
    for (int local = 0; local < count; local++)
        set_visible_list(&node, &ranks[local]);
    if (node.options->bind_only)
        return 0;
    warn_of_wrong_devices(&node);
    warn_of_idle_gpus(&node);
    return refuse_misuse(&node, err);
}
