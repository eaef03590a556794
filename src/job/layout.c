#include "job/layout.h"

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

void layout_describe(const struct layout *layout, const bool *marked, struct text *text)
{
    int *ranks = calloc((size_t)layout->ranks, sizeof(*ranks));
    int named = 0;

    text->failed |= !ranks;
    for (int node = 0; ranks && node < layout->nodes; node++) {
        int count = 0;
        if (!marked[node] || ++named > NODES_NAMED_MAX)
            continue;
        for (int rank = 0; rank < layout->ranks; rank++) {
            if (layout->node_of[rank] == node)
                ranks[count++] = rank;
        }
        text_add(text, "%s%s (rank%s ", named > 1 ? ", " : "", layout->hosts.items[node],
                 plural(count));
        text_add_ranges(text, ranks, count);
        text_add(text, ")");
    }
    if (named > NODES_NAMED_MAX)
        text_add(text, " and %d more", named - NODES_NAMED_MAX);
    free(ranks);
}

void layout_free(struct layout *layout)
{
    strlist_free(&layout->hosts);
    free(layout->first_rank);
    free(layout->node_of);
    json_decref(layout->node_by_host);
    *layout = (struct layout){0};
}
