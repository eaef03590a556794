/* What this rank and its node tell of themselves, for the keeper to compare with the others. */
#include <string.h>
#include <unistd.h>

#include "keeper/nccl.h"
#include "keeper/traits.h"
#include "shim/python.h"
#include "shim/start.h"
#include "util/file.h"
#include "util/helper.h"
#include "util/json.h"

/* Adds {"NAME": text}, where text starts with the name and a = or a space. */
static int add_trait(json_t *traits, const char *text)
{
    char whole[256], name[256];

    copy_printable(whole, sizeof(whole), text);
    (void)format_into(name, sizeof(name), "%.*s", (int)strcspn(whole, "= "), whole);
    return json_object_set_new(traits, name, json_string(whole));
}

static int add_traits(struct start *start, enum topic topic, struct strlist *list,
                      struct error *err)
{
    json_t *traits = json_object();
    bool whole = !list->failed;

    for (size_t i = 0; i < list->count; i++)
        whole &= add_trait(traits, list->items[i]) == 0;
    strlist_free(list);
    if (whole)
        return traits_add(start->findings, topic, traits, start->job.host, start->job.rank, err);
    json_decref(traits);
    return fail_no_memory(err);
}

static void list_nccl_variables(const struct start *start, struct strlist *list)
{
    static const char *const of_one_node[] = {
        "NCCL_SOCKET_IFNAME=", "NCCL_HOSTID=", "NCCL_DEBUG_FILE=", "NCCL_TOPO_DUMP_FILE=",
        "NCCL_GRAPH_DUMP_FILE="};

    for (size_t i = 0; i < start->env.count; i++) {
        bool compared = starts_with(start->env.items[i], "NCCL_");
        for (size_t k = 0; k < COUNT_OF(of_one_node); k++)
            compared &= !starts_with(start->env.items[i], of_one_node[k]);
        if (compared)
            strlist_add(list, "%s", start->env.items[i]);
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
static int list_libnccl(struct start *start, const json_t *of_rank_0, struct strlist *list,
                        struct error *err)
{
    const char *file = string_in(of_rank_0, "file"), *stamp = string_in(of_rank_0, "stamp");
    struct nccl_text version = nccl_version_text(start->facts.nccl_version);
    struct strlist argv = {0};
    struct python python;

    strlist_add_all(&argv, (char *[]){"rankup", NCCL_HELPER_OPTION, NULL});
    patience_block(&start->patience, "the file system to show libnccl", FILE_ADVICE);
    int result = python_find(&start->engine.command, &start->engine.env, &python, err);
    offer_list_libnccl(start, &python, &argv);
    for (size_t i = 2; i < argv.count; i++) {
        if (strchr(argv.items[i], '/')) {
            file = argv.items[i];
            break;
        }
    }
    bool same = start->facts.node_rank == 0 || (stamp && strcmp(nccl_stamp(file).text, stamp) == 0);
    if (!same && !helper_finish(helper_start(&argv, &start->engine.env), version.text,
                                sizeof(version.text), clock_now() + HELPER_PATIENCE))
        (void)format_into(version.text, sizeof(version.text), "that does not load");
    patience_unblock(&start->patience);
    if (strcmp(version.text, "none") != 0)
        strlist_add(list, "libnccl %s", version.text);
    strlist_free(&argv);
    python_free(&python);
    return result;
}

int alike_describe(struct start *start, struct error *err)
{
    const json_t *nccl = json_object_get(start->offer, "nccl");
    struct strlist list = {0};

    if (start->job.size == 1)
        return 0;
    options_list_shared(start->options, &list);
    if (add_traits(start, TOPIC_OPTIONS, &list, err) < 0)
        return -1;
    if (start->facts.nodes == 1 || start->job.local_rank != 0)
        return 0;
    list_nccl_variables(start, &list);
    if (add_traits(start, TOPIC_NCCL_VARIABLES, &list, err) < 0)
        return -1;
    /* A node without GPUs needs no driver. */
    list_drivers(&list);
    if ((list.count || list.failed) && add_traits(start, TOPIC_DRIVER, &list, err) < 0)
        return -1;
    if (!start->facts.nccl_id)
        return 0;
    int result = list_libnccl(start, nccl, &list, err);
    return add_traits(start, TOPIC_LIBNCCL, &list, err) < 0 ? -1 : result;
}
