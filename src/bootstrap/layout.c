#include "bootstrap/layout.h"

#include <stdlib.h>

#include "util/memory.h"

enum { NODES_NAMED_MAX = 16 };

void layout_init(struct layout *layout, int size)
{
    *layout = (struct layout){
        .node_of = allocate((size_t)size, sizeof(int)),
        .node_by_host = json_object(),
    };
}

void layout_add(struct layout *layout, const char *host)
{
    const json_t *known = json_object_get(layout->node_by_host, host);
    int node = known ? (int)json_integer_value(known) : layout->nodes;

    if (!known) {
        strlist_add(&layout->hosts, "%s", host);
        (void)json_object_set_new_nocheck(layout->node_by_host, host, json_integer(node));
        layout->nodes++;
    }
    layout->node_of[layout->ranks++] = node;
}

void layout_describe(const struct layout *layout, const json_t *nodes, struct text *text)
{
    int *ranks = allocate((size_t)layout->ranks, sizeof(*ranks));

    for (size_t i = 0; i < json_array_size(nodes) && i < NODES_NAMED_MAX; i++) {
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

void layout_count_extremes(const struct layout *layout, int *fewest, int *most)
{
    int *counts = allocate((size_t)layout->nodes + 1, sizeof(*counts));

    for (int rank = 0; rank < layout->ranks; rank++)
        counts[layout->node_of[rank]]++;
    *fewest = *most = counts[0];
    for (int node = 1; node < layout->nodes; node++) {
        *fewest = counts[node] < *fewest ? counts[node] : *fewest;
        *most = counts[node] > *most ? counts[node] : *most;
    }
    free(counts);
}

void layout_free(struct layout *layout)
{
    strlist_free(&layout->hosts);
    free(layout->node_of);
    json_decref(layout->node_by_host);
    *layout = (struct layout){0};
}
