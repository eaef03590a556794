#include "bootstrap/layout.h"

#include <stdlib.h>

enum { NODES_NAMED_MAX = 16 };

int layout_init(struct layout *layout, int size, struct error *err)
{
    *layout = (struct layout){
        .first_rank = calloc((size_t)size, sizeof(int)),
        .node_of = calloc((size_t)size, sizeof(int)),
        .node_by_host = json_object(),
    };
    return layout->first_rank && layout->node_of && layout->node_by_host ? 0 : fail_no_memory(err);
}

int layout_add(struct layout *layout, const char *host, struct error *err)
{
    const json_t *known = json_object_get(layout->node_by_host, host);
    int node = known ? (int)json_integer_value(known) : layout->nodes;

    if (!known) {
        strlist_add(&layout->hosts, "%s", host);
        if (json_object_set_new_nocheck(layout->node_by_host, host, json_integer(node)) < 0 ||
            layout->hosts.failed)
            return fail_no_memory(err);
        layout->first_rank[layout->nodes++] = layout->ranks;
    }
    layout->node_of[layout->ranks++] = node;
    return 0;
}

void layout_describe(const struct layout *layout, const json_t *nodes, struct text *text)
{
    int *ranks = calloc((size_t)layout->ranks, sizeof(*ranks));

    text->failed |= !ranks;
    for (size_t i = 0; ranks && i < json_array_size(nodes) && i < NODES_NAMED_MAX; i++) {
        json_int_t node = json_integer_value(json_array_get(nodes, i));
        int count = 0;
        for (int rank = 0; rank < layout->ranks; rank++) {
            if (layout->node_of[rank] == node)
                ranks[count++] = rank;
        }
        text_add(text, "%s%s (rank%s ", i ? ", " : "", count ? layout->hosts.items[node] : "?",
                 plural(count));
        text_add_ranges(text, ranks, count);
        text_add(text, ")");
    }
    if (json_array_size(nodes) > NODES_NAMED_MAX)
        text_add(text, " and %zu more", json_array_size(nodes) - NODES_NAMED_MAX);
    free(ranks);
}

int layout_count_extremes(const struct layout *layout, int *fewest, int *most, struct error *err)
{
    int *counts = allocated(calloc((size_t)layout->nodes + 1, sizeof(*counts)), err);

    if (!counts)
        return -1;
    for (int rank = 0; rank < layout->ranks; rank++)
        counts[layout->node_of[rank]]++;
    *fewest = *most = counts[0];
    for (int node = 1; node < layout->nodes; node++) {
        *fewest = counts[node] < *fewest ? counts[node] : *fewest;
        *most = counts[node] > *most ? counts[node] : *most;
    }
    free(counts);
    return 0;
}

void layout_free(struct layout *layout)
{
    strlist_free(&layout->hosts);
    free(layout->first_rank);
    free(layout->node_of);
    json_decref(layout->node_by_host);
    *layout = (struct layout){0};
}
