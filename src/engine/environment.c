#include "engine/environment.h"

#include <string.h>

#include "engine/placeholders.h"
#include "engine/proxy.h"
#include "net/address.h"
#include "net/port.h"
#include "proto/failover.h"
#include "proto/job.h"
#include "proto/watch.h"
#include "util/json.h"
#include "util/text.h"

/* Lists the defaults that rankup set, as NAME=VALUE with a space between. */
#define DEFAULTS_VARIABLE "RANKUP_INTERNAL_DEFAULTS"

struct editor {
    const struct strlist *inherited;
    struct strlist *edits;
    struct text defaults;
};

/* NULL or empty unsets: a variable that does not apply must not keep a stale value. */
static void set_text(struct editor *editor, const char *name, const char *value)
{
    if (value && value[0])
        strlist_add(editor->edits, "%s=%s", name, value);
    else
        strlist_add(editor->edits, "%s", name);
}

/* A negative value unsets. */
static void set_number(struct editor *editor, const char *name, int value)
{
    if (value >= 0)
        strlist_add(editor->edits, "%s=%d", name, value);
    else
        set_text(editor, name, NULL);
}

/* An inner rankup forgets it; see environment_forget_defaults. The value may be empty. */
static void set_for_this_job(struct editor *editor, const char *name, const char *value)
{
    strlist_add(editor->edits, "%s=%s", name, value);
    text_add(&editor->defaults, "%s%s=%s", editor->defaults.length ? " " : "", name, value);
}

static void set_default(struct editor *editor, const char *name, const char *value)
{
    if (!env_get(editor->inherited, name) && value && value[0])
        set_for_this_job(editor, name, value);
}

/*
 * JAX takes its rank from mpirun's variables, or else from Slurm's, which know nothing of -n's
 * ranks. It knows mpirun by the presence of the uri; Open MPI itself ignores an empty one.
 */
static void pose_as_mpirun(struct editor *editor, bool hosted)
{
    static const char *const names[][2] = {
        {"OMPI_COMM_WORLD_RANK", "RANK"},
        {"OMPI_COMM_WORLD_SIZE", "WORLD_SIZE"},
        {"OMPI_COMM_WORLD_LOCAL_RANK", "LOCAL_RANK"},
        {"OMPI_COMM_WORLD_LOCAL_SIZE", "LOCAL_WORLD_SIZE"},
    };
    const char *namespace = env_get(editor->inherited, "PMIX_NAMESPACE");

    if (!hosted && (!namespace || !starts_with(namespace, SERVER_JOB_PREFIX)))
        return;
    set_for_this_job(editor, "OMPI_MCA_orte_hnp_uri", "");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = env_get(editor->edits, names[i][1]);
        if (value)
            set_for_this_job(editor, names[i][0], value);
    }
}

/* A launcher sets the workers' own variables, and would take these for its own identity. */
static void set_worker_identity(struct editor *editor, const struct rank_info *info,
                                const struct options *options)
{
    bool narrowed = options->place.visible == VISIBLE_OWN || flag_in(info->placement, "mig");
    bool own_gpu_only = narrowed && rank_info_device(info, 0) >= 0;
    const struct {
        const char *name;
        int value;
    } numbers[] = {
        {"RANK", info->rank},
        {"WORLD_SIZE", info->world_size},
        {"LOCAL_RANK", own_gpu_only ? 0 : info->local_rank},
        {"LOCAL_WORLD_SIZE", info->local_world_size},
        {"LOCAL_SIZE", info->local_world_size},
        {"ROLE_RANK", info->rank},
        {"ROLE_WORLD_SIZE", info->world_size},
        {"RANKUP_LOCAL_RANK", info->local_rank},
        {"TORCHELASTIC_RESTART_COUNT", info->attempt},
        {"TORCHELASTIC_MAX_RESTARTS", watch_last_attempt(&options->watch)},
    };
    bool worker = !info->per_node;

    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        set_number(editor, numbers[i].name, worker ? numbers[i].value : -1);
    set_text(editor, "ROLE_NAME", worker ? "default" : NULL);
    set_text(editor, "TORCHELASTIC_RUN_ID",
             worker && !info->job.hide_run_id ? info->job.ids.run_id : NULL);
    set_text(editor, "TORCHELASTIC_USE_AGENT_STORE",
             !worker                          ? NULL
             : options->store == STORE_RANKUP ? "True"
                                              : "False");
    if (worker && !options->torchrun)
        pose_as_mpirun(editor, info->hosted);
}

static void set_runtime_dir_file(struct editor *editor, const char *name, const char *folder,
                                 const char *file)
{
    if (folder && folder[0])
        strlist_add(editor->edits, "%s=%s%s", name, folder, file);
    else
        set_text(editor, name, NULL);
}

/* How the engine reaches the keeper and its watcher. */
static void set_contact(struct editor *editor, const struct rank_info *info)
{
    if (info->job.secret)
        strlist_add(editor->edits, KEEPER_VARIABLE "=%s %d %s", info->job.master_addr,
                    info->job.keeper_port, info->job.secret);
    else
        set_text(editor, KEEPER_VARIABLE, NULL);
    set_number(editor, WATCHED_VARIABLE, info->runtime_dir ? info->rank : -1);
    set_text(editor, PROBE_VARIABLE, NULL);
    set_text(editor, FAILOVER_VARIABLE, NULL);
    set_runtime_dir_file(editor, "RANKUP_HEARTBEAT_FILE", info->runtime_dir, RUNTIME_DIR_HEARTBEAT);
    set_runtime_dir_file(editor, "RANKUP_STACK_FILE", info->runtime_dir, RUNTIME_DIR_STACK);
    set_runtime_dir_file(editor, "TORCHELASTIC_ERROR_FILE", info->runtime_dir, RUNTIME_DIR_ERROR);
}

static void set_rendezvous(struct editor *editor, const struct rank_info *info,
                           const struct options *options)
{
    bool ipv6 = address_is_ipv6(info->job.master_addr);
    char value[INET6_ADDRSTRLEN + 16];

    set_number(editor, "GROUP_RANK", info->node_rank);
    set_number(editor, "NODE_RANK", info->node_rank);
    set_number(editor, "CROSS_RANK", info->node_rank);
    set_number(editor, "GROUP_WORLD_SIZE", info->nodes);
    set_number(editor, "CROSS_SIZE", info->nodes);
    set_text(editor, "MASTER_ADDR", info->job.master_addr);
    set_number(editor, "MASTER_PORT", info->job.master_port);
    set_text(editor, "PMIX_MCA_gds", "hash");
    set_text(editor, "RANKUP_NCCL_ID", info->job.nccl.id);
    set_number(editor, "RANKUP_NCCL_VERSION", info->job.nccl.id ? info->job.nccl.version : -1);
    set_text(editor, "RANKUP_SEED", info->job.seed);
    if (info->job.seed)
        set_text(editor, "PYTHONHASHSEED", info->job.seed);
    set_text(editor, "RANKUP_RESUME", info->job.resume);
    /* With it, NCCL ignores every id and meets at that address. */
    set_text(editor, "NCCL_COMM_ID", NULL);
    if (format_into(value, sizeof(value), "%s%s%s:%d", ipv6 ? "[" : "", info->job.master_addr,
                    ipv6 ? "]" : "", info->job.master_port + JAX_PORT_OFFSET))
        set_default(editor, "JAX_COORDINATOR_ADDRESS", value);
    /* A launcher on a lone node may have peers that rankup has not heard of. */
    if (!info->hidden_from_gloo && (!info->per_node || !address_is_loopback(info->job.master_addr)))
        set_default(editor, "GLOO_SOCKET_IFNAME", info->interface);
    if ((!options->interface && !info->job.nccl_needs_interface) || info->hidden_from_nccl ||
        env_get(editor->inherited, "NCCL_SOCKET_IFNAME"))
        return;
    if (format_into(value, sizeof(value), "=%s", info->interface))
        set_default(editor, "NCCL_SOCKET_IFNAME", value);
    set_default(editor, "NCCL_SOCKET_FAMILY", ipv6 ? "AF_INET6" : NULL);
}

static void set_threads(struct editor *editor, const struct rank_info *info, int wanted)
{
    int cores = int_in(info->placement, "cores");
    bool gpu_rank_among_several = rank_info_device(info, 0) >= 0 && info->local_world_size > 1;
    char usual[16];

    if (wanted)
        set_number(editor, "OMP_NUM_THREADS", wanted == COUNT_AUTO ? cores : wanted);
    else if (!info->per_node &&
             format_into(usual, sizeof(usual), "%d", gpu_rank_among_several ? 1 : cores))
        set_default(editor, "OMP_NUM_THREADS", usual);
}

static void set_placement(struct editor *editor, const struct rank_info *info)
{
    const json_t *gpus = json_object_get(info->placement, "gpus");
    const json_t *nic_names = json_object_get(info->placement, "nics");
    struct text devices = {0}, addresses = {0}, nics = {0};

    for (size_t nth = 0; rank_info_device(info, nth) >= 0; nth++) {
        const char *pci = string_in(json_array_get(gpus, nth), "pci");
        text_add(&devices, "%s%d", nth ? "," : "", rank_info_device(info, nth));
        text_add(&addresses, "%s%s", nth ? "," : "", pci ? pci : "");
    }
    for (size_t nth = 0; nth < json_array_size(nic_names); nth++)
        text_add(&nics, "%s%s", nth ? "," : "", json_string_value(json_array_get(nic_names, nth)));
    set_text(editor, "RANKUP_CPUS", string_in(info->placement, "cpus"));
    set_text(editor, "RANKUP_DEVICES", devices.data);
    set_text(editor, "RANKUP_GPUS", addresses.data);
    set_text(editor, "RANKUP_NICS", nics.data);
    set_default(editor, "JAX_LOCAL_DEVICE_IDS", info->per_node ? NULL : devices.data);
    text_free(&addresses);
    text_free(&devices);
    text_free(&nics);
}

static bool is_known_early(const char *edit)
{
    return !strstr(edit, "%{");
}

/* Comes after the user's edits, since those may bring the proxy. */
static void exempt_from_proxy(struct editor *editor, const struct rank_info *info,
                              const struct options *options)
{
    struct strlist env = {0}, hosts = {0};

    strlist_add_all(&env, editor->inherited->items);
    for (size_t i = 0; i < editor->edits->count; i++)
        env_edit(&env, editor->edits->items[i]);
    strlist_add_all(&hosts, (char *[]){"localhost", "127.0.0.1", (char *)info->job.master_addr,
                                       (char *)info->job.master_host, NULL});
    const char *coordinator = env_get(&env, "JAX_COORDINATOR_ADDRESS");
    const char *colon = coordinator ? strrchr(coordinator, ':') : NULL;
    if (colon && colon > coordinator + 1) {
        int bracket = coordinator[0] == '[';
        strlist_add(&hosts, "%.*s", (int)(colon - coordinator) - 2 * bracket,
                    coordinator + bracket);
    }
    proxy_exempt(&env, &hosts, &options->env_edits, editor->edits);
    strlist_free(&hosts);
    strlist_free(&env);
}

/* The plan was made from the list that --env gave, so the plan's own list has to come after it. */
static void set_visible_gpus(struct editor *editor, const struct rank_info *info,
                             const struct options *options)
{
    json_t *variables = json_object_get(info->placement, "env");

    for (void *at = json_object_iter(variables); at; at = json_object_iter_next(variables, at)) {
        const char *value = json_string_value(json_object_iter_value(at));
        const char *edit = env_last_edit(&options->env_edits, json_object_iter_key(at));
        /* Some programs want no variable at all for a CPU run. */
        bool unset_for_cpus = edit && !strchr(edit, '=') && options->place.visible == VISIBLE_NONE;
        if (!edit || (is_known_early(edit) && !unset_for_cpus))
            strlist_add(editor->edits, "%s%s%s", json_object_iter_key(at), value ? "=" : "",
                        value ? value : "");
    }
}

void environment_warn_of_late_gpus(const struct options *options, struct strlist *warnings)
{
    static const char *const names[] = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                        "HIP_VISIBLE_DEVICES"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *edit = env_last_edit(&options->env_edits, names[i]);
        if (edit && !is_known_early(edit))
            strlist_add(
                warnings,
                "--env %s changes the GPUs after the plan is made, so the binding, LOCAL_RANK and "
                "RANKUP_DEVICES may not fit them; use --visible-gpus own",
                edit);
    }
}

int environment_list_edits(const struct rank_info *info, const struct options *options,
                           const struct strlist *inherited, struct strlist *edits,
                           struct error *err)
{
    struct editor editor = {.inherited = inherited, .edits = edits};

    set_text(&editor, HOSTED_VARIABLE, NULL);
    if (options->place.bind_only) {
        strlist_add_all(edits, options->env_edits.items);
        return 0;
    }
    set_worker_identity(&editor, info, options);
    set_contact(&editor, info);
    set_rendezvous(&editor, info, options);
    set_placement(&editor, info);
    set_threads(&editor, info, options->threads);
    set_default(&editor, "PYTHONUNBUFFERED", "1");
    set_default(&editor, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    set_default(&editor, "TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
    /* Accelerate trains alone where it finds no GPU. Finding none here may mean an XPU. */
    set_default(&editor, "ACCELERATE_USE_CPU",
                options->place.visible == VISIBLE_NONE ? "true" : NULL);
    set_text(&editor, DEFAULTS_VARIABLE, editor.defaults.data);
    text_free(&editor.defaults);
    if (placeholders_expand(info, options->env_edits.items, WORD_VARIABLE, edits, err) < 0)
        return -1;
    set_visible_gpus(&editor, info, options);
    exempt_from_proxy(&editor, info, options);
    return 0;
}

void environment_forget_defaults(struct strlist *env)
{
    struct strlist defaults = {0};

    strlist_add_split(&defaults, env_get(env, DEFAULTS_VARIABLE), ' ');
    for (size_t i = 0; i < defaults.count; i++) {
        char *name = defaults.items[i];
        char *equals = strchr(name, '=');
        if (!equals)
            continue;
        *equals = '\0';
        const char *value = env_get(env, name);
        if (value && strcmp(value, equals + 1) == 0)
            env_set(env, name, NULL);
    }
    strlist_free(&defaults);
}

void environment_preview(const struct options *options, const struct strlist *inherited,
                         struct strlist *env)
{
    strlist_add_all(env, inherited->items);
    for (size_t i = 0; i < options->env_edits.count; i++) {
        if (is_known_early(options->env_edits.items[i]))
            env_edit(env, options->env_edits.items[i]);
    }
}
