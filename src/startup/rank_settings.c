#include "startup/rank_settings.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/nccl_id.h"
#include "proc/helper.h"
#include "proto/consistency.h"
#include "util/file.h"
#include "util/json.h"
#include "util/memory.h"

/* Each item starts with its name and a = or a space. Frees the list. */
static void add_settings(struct start *start, int rank, enum topic topic, struct strlist *list)
{
    json_t *settings = json_object();

    for (size_t i = 0; i < list->count; i++) {
        json_t *whole = string_of_any_bytes(list->items[i]);
        const char *text = json_string_value(whole);
        char *name = must_have(strndup(text, strcspn(text, "= ")));
        (void)json_object_set_new(settings, name, whole);
        free(name);
    }
    strlist_free(list);
    consistency_add(start->diagnostics, topic, settings, start->host, rank);
}

/* Adds the variables with that prefix that all nodes should share. */
static void list_variables(const struct strlist *env, const char *prefix, struct strlist *list)
{
    static const char *const of_one_node[] = {
        /* Its devices and cores. */
        "*_IFNAME", "NCCL_IB_HCA", "NCCL_IB_GID_INDEX", "NCCL_IB_ROUTABLE_FLID_GID_INDEX",
        "NCCL_IB_ADDR_RANGE", "NCCL_NET_FORCE_MERGE", "NCCL_HOSTID", "NCCL_MNNVL_UUID",
        "NCCL_MNNVL_CLIQUE_ID", "NCCL_RAS_ADDR", "NCCL_PROXY_CPUSET", "NCCL_IGNORE_CPU_AFFINITY",
        /* Its files. */
        "*_FILE", "*_FILE_RANK", "*_DIR", "*_PATH", "*_LIB", "NCCL_HOME", "NCCL_ROOT",
        /* What it logs. */
        "*NCCL_DEBUG*", "*NCCL_TRACE_*", "*_DUMP_SIGNAL", "NCCL_WARN_ENABLE_DEBUG_INFO",
        "NCCL_REPORT_CONNECT_PROGRESS", "NCCL_SET_THREAD_NAME", "NCCL_NVTX_DISABLE",
        "NCCL_PROFILER_PLUGIN",
        /* A key, which is never to be sent or shown. */
        "*_PSK"};

    for (size_t i = 0; i < env->count; i++) {
        const char *variable = env->items[i];
        bool compared = starts_with(variable, prefix);
        char name[128];
        (void)format_into(name, sizeof(name), "%.*s", (int)strcspn(variable, "="), variable);
        for (size_t k = 0; compared && k < COUNT_OF(of_one_node); k++)
            compared = fnmatch(of_one_node[k], name, 0) != 0;
        if (compared)
            strlist_add(list, "%s", variable);
    }
}

static void list_drivers(struct strlist *list)
{
    static const char *const modules[] = {"nvidia", "amdgpu"};

    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        struct text version = {0};
        struct error absent;
        char path[64];
        if (format_into(path, sizeof(path), "/sys/module/%s/version", modules[i]) &&
            file_read(path, 256, &version, &absent) == 0)
            strlist_add(list, "%s %.*s", modules[i], (int)strcspn(text_view(&version), "\n"),
                        text_view(&version));
        text_free(&version);
    }
}

/* Loading libnccl takes time, so a file that is a copy of rank 0's is taken at its word. */
static void list_libnccl(struct start *start, const struct rank_setup *setup, struct strlist *list)
{
    const char *file = setup->info.job.nccl.file, *stamp = setup->info.job.nccl.stamp;
    struct nccl_text version = nccl_version_text(setup->info.job.nccl.version);
    struct strlist argv = {0};
    struct python python;

    strlist_add_all(&argv, (char *[]){"rankup", NCCL_HELPER_OPTION, NULL});
    deadline_block(&start->deadline, "the file system to show libnccl", FILE_ADVICE);
    python_find(&setup->engine.command, &setup->engine.env, &python);
    rank_setup_list_libnccl(start->options, &setup->engine, &python, &argv);
    for (size_t i = 2; i < argv.count; i++) {
        if (strchr(argv.items[i], '/')) {
            file = argv.items[i];
            break;
        }
    }
    bool same = setup->info.node_rank == 0 || (stamp && strcmp(nccl_stamp(file).text, stamp) == 0);
    if (!same && !helper_finish(helper_start(&argv, &setup->engine.env), version.text,
                                sizeof(version.text), clock_now() + HELPER_TIMEOUT))
        (void)format_into(version.text, sizeof(version.text), "that does not load");
    deadline_unblock(&start->deadline);
    if (strcmp(version.text, "none") != 0)
        strlist_add(list, "libnccl %s", version.text);
    strlist_free(&argv);
    python_free(&python);
}

void rank_settings_describe(struct start *start, const struct rank_setup *setup)
{
    const struct rank_info *info = &setup->info;
    struct strlist list = {0};

    if (info->world_size == 1)
        return;
    options_list_shared(start->options, &list);
    add_settings(start, info->rank, TOPIC_OPTIONS, &list);
    if (info->nodes == 1 || info->local_rank != 0)
        return;
    list_variables(&start->env, "NCCL_", &list);
    add_settings(start, info->rank, TOPIC_NCCL_ENVIRONMENT, &list);
    list_variables(start_nccl_settings(start), "NCCL_", &list);
    list_variables(&start->env, "TORCH_NCCL_", &list);
    /* The engine gets this by default. */
    if (!env_get(&start->env, "TORCH_NCCL_ASYNC_ERROR_HANDLING"))
        strlist_add(&list, "TORCH_NCCL_ASYNC_ERROR_HANDLING=1");
    add_settings(start, info->rank, TOPIC_NCCL_VARIABLES, &list);
    /* A node without GPUs needs no driver. */
    list_drivers(&list);
    if (list.count)
        add_settings(start, info->rank, TOPIC_DRIVER, &list);
    if (!info->job.nccl.id)
        return;
    list_libnccl(start, setup, &list);
    add_settings(start, info->rank, TOPIC_LIBNCCL, &list);
}
