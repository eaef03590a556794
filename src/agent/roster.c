#include "agent/roster.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "util/compare.h"
#include "util/memory.h"

enum { NAMED_MAX = 16 };

static bool differ(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") != 0;
}

static bool is_number(const char *text)
{
    return text && isdigit((unsigned char)text[0]);
}

static int check_pair(const struct node_entry *a, const struct node_entry *b, struct error *err)
{
    if (a->node_rank >= 0 && a->node_rank == b->node_rank)
        return fail(err,
                    "%s and %s both have --node-rank %d; give each node its own, from 0 up. Under "
                    "srun that is $SLURM_NODEID, expanded in the task and not in the batch script",
                    a->host, b->host, a->node_rank);
    if ((a->node_rank < 0) != (b->node_rank < 0) || !a->ranks != !b->ranks ||
        !a->nproc != !b->nproc)
        return fail(err, "%s and %s differ in -n or --rdzv-backend; give all nodes the same",
                    a->host, b->host);
    if (differ(a->nnodes, b->nnodes))
        return fail(err, "%s has --nnodes %s, and %s has %s; give all nodes the same", a->host,
                    a->nnodes, b->host, b->nnodes);
    if (differ(a->endpoint, b->endpoint))
        return fail(err,
                    "%s has %s, and %s has %s; give all nodes the same, and expand $RANDOM in the "
                    "batch script and not in the task. Jobs that start at once need an srun each",
                    a->host, a->endpoint ? a->endpoint : "no endpoint", b->host,
                    b->endpoint ? b->endpoint : "no endpoint");
    if (a->count != b->count && (is_number(a->nproc) || is_number(b->nproc)))
        return fail(
            err,
            "%s has --nproc-per-node %d, and %s has %d; give all nodes the same, or gpu for "
            "one worker on each GPU",
            a->host, a->count, b->host, b->count);
    return 0;
}

int roster_add(struct roster *roster, struct roster_node node, struct error *err)
{
    const struct node_entry *entry = &node.entry;
    /* A wrong option leaves nothing to compare. A wrong --node-rank may be the cause of a fault. */
    int compared = entry->fault && entry->node_rank < 0 ? 0 : roster->count;
    int result = 0;

    /* All others are like the first, but for their node rank. */
    for (int i = 0; result == 0 && i < compared; i++) {
        if (i == 0 ||
            (entry->node_rank >= 0 && entry->node_rank == roster->nodes[i].entry.node_rank))
            result = check_pair(&roster->nodes[i].entry, entry, err);
    }
    if (result == 0 && entry->fault)
        result = fail(err, "%s%s%s", node.link ? entry->host : "",
                      node.link ? " cannot take part: " : "", entry->fault);
    roster->nodes = must_have(reallocarray(roster->nodes, (size_t)roster->count + 1, sizeof(node)));
    node.order = roster->count ? roster->nodes[roster->count - 1].order + 1 : 0;
    roster->nodes[roster->count++] = node;
    roster->ranks += entry->count;
    json_incref(node.storage);
    return result;
}

const struct roster_node *roster_find(const struct roster *roster, const void *link)
{
    for (int i = 0; i < roster->count; i++) {
        if (roster->nodes[i].link == link)
            return &roster->nodes[i];
    }
    return NULL;
}

void roster_remove(struct roster *roster, const void *link)
{
    struct roster_node *node = (struct roster_node *)roster_find(roster, link);

    if (!node)
        return;
    roster->ranks -= node->entry.count;
    json_decref(node->storage);
    memmove(node, node + 1, (size_t)(roster->nodes + --roster->count - node) * sizeof(*node));
}

bool roster_is_full(const struct roster *roster)
{
    const struct agent_config *config = roster->config;

    return config->size ? roster->ranks >= config->size : roster->count >= config->max_nodes;
}

static json_int_t rank_at(const struct node_entry *entry, int index)
{
    return json_integer_value(json_array_get(entry->ranks, (size_t)index));
}

/* By the launcher's ranks, or else by --node-rank, or else by name, as torchrun does. */
static int compare_nodes(const void *first, const void *second)
{
    const struct roster_node *a = first, *b = second;
    json_int_t order = rank_at(&a->entry, 0) - rank_at(&b->entry, 0);

    order = order ? order : (json_int_t)a->entry.node_rank - b->entry.node_rank;
    order = order ? order : version_compare(a->entry.host, b->entry.host);
    order = order ? order : a->order - b->order;
    return (order > 0) - (order < 0);
}

int roster_lay_out(struct roster *roster, struct agent_layout *layout, struct error *err)
{
    int size = roster->config->size ? roster->config->size : roster->ranks, next = 0;

    qsort(roster->nodes, (size_t)roster->count, sizeof(*roster->nodes), compare_nodes);
    *layout = (struct agent_layout){.hosts = json_array(), .node_of = json_array()};
    for (int rank = 0; rank < size; rank++)
        (void)json_array_append_new(layout->node_of, json_null());
    for (int node = 0; node < roster->count; node++) {
        const struct node_entry *entry = &roster->nodes[node].entry;
        if (entry->node_rank >= 0 && entry->node_rank != node)
            return fail(err,
                        "%s has --node-rank %d, but no node has %d; count from 0, without a gap",
                        entry->host, entry->node_rank, node);
        (void)json_array_append_new(layout->hosts, json_string_nocheck(entry->host));
        for (int local = 0; local < entry->count; local++) {
            size_t rank = (size_t)(entry->ranks ? rank_at(entry, local) : next++);
            if (!json_is_null(json_array_get(layout->node_of, rank)))
                return fail(
                    err,
                    "%s claims rank %zu, which is another's or beyond the job's %d; unset the "
                    "variables that come from another step",
                    entry->host, rank, size);
            (void)json_array_set_new(layout->node_of, rank, json_integer(node));
        }
    }
    return 0;
}

void roster_name_node(const struct roster_node *node, struct text *text)
{
    int ranks[LOCAL_RANKS_MAX];

    text_add(text, "%s", node->entry.host);
    if (!node->entry.ranks)
        return;
    for (int local = 0; local < node->entry.count; local++)
        ranks[local] = (int)rank_at(&node->entry, local);
    text_add(text, " (rank%s ", plural(node->entry.count));
    text_add_ranges(text, ranks, node->entry.count);
    text_add(text, ")");
}

static void add_names(const struct strlist *names, struct text *text)
{
    for (size_t i = 0; i < names->count && i < NAMED_MAX; i++)
        text_add(text, "%s%s", i ? ", " : "", names->items[i]);
    if (names->count > NAMED_MAX)
        text_add(text, " and %zu more", names->count - NAMED_MAX);
}

/* Adds "2-3,6" for the ranks, or else the node ranks, that no node has. Gives their number. */
static int add_missing_numbers(const struct roster *roster, struct text *text)
{
    int size = roster->config->size ? roster->config->size : roster->config->max_nodes, count = 0;
    int *numbers = allocate((size_t)size, sizeof(int));

    for (const struct roster_node *node = roster->nodes; node < roster->nodes + roster->count;
         node++) {
        for (int local = 0; local < node->entry.count; local++) {
            json_int_t taken =
                node->entry.ranks ? rank_at(&node->entry, local) : node->entry.node_rank;
            if (taken >= 0 && taken < size)
                numbers[taken] = true;
        }
    }
    for (int number = 0; number < size; number++) {
        if (!numbers[number])
            numbers[count++] = number;
    }
    text_add_ranges(text, numbers, count);
    free(numbers);
    return count;
}

void roster_name_missing(const struct roster *roster, struct text *text)
{
    const struct agent_config *config = roster->config;
    struct strlist present = {0}, missing = {0};
    struct text numbers = {0};
    json_t *hosts = json_object();
    int count = add_missing_numbers(roster, &numbers);
    int lacking = config->min_nodes - roster->count;

    for (int i = 0; i < roster->count; i++) {
        strlist_add(&present, "%s", roster->nodes[i].entry.host);
        (void)json_object_set_new_nocheck(hosts, roster->nodes[i].entry.host, json_true());
    }
    for (size_t i = 0; i < config->hosts.count; i++) {
        if (!json_object_get(hosts, config->hosts.items[i]))
            strlist_add(&missing, "%s", config->hosts.items[i]);
    }
    if (missing.count) {
        text_add(text, "node%s ", plural((long)missing.count));
        add_names(&missing, text);
        if (config->size)
            text_add(text, " (rank%s %s)", plural(count), text_view(&numbers));
    } else if (config->size) {
        text_add(text, "rank%s %s", plural(count), text_view(&numbers));
    } else {
        if (lacking > 0 && config->own.node_rank >= 0)
            text_add(text, "--node-rank %s", text_view(&numbers));
        else if (lacking > 0)
            text_add(text, "%d more node%s", lacking, plural(lacking));
        else
            text_add(text, "any further nodes");
        text_add(text, " of --nnodes %s (so far: ", config->own.nnodes);
        add_names(&present, text);
        text_add(text, ")");
    }
    json_decref(hosts);
    text_free(&numbers);
    strlist_free(&missing);
    strlist_free(&present);
}

void roster_free(struct roster *roster)
{
    while (roster->count)
        json_decref(roster->nodes[--roster->count].storage);
    free(roster->nodes);
    roster->nodes = NULL;
}
