/* Which ranks are on which node. Nodes are numbered by their lowest rank: rank 0 is on node 0. */
#ifndef RANKUP_BOOTSTRAP_LAYOUT_H
#define RANKUP_BOOTSTRAP_LAYOUT_H

#include <jansson.h>
#include <stdbool.h>

#include "util/strlist.h"
#include "util/text.h"

struct layout {
    struct strlist hosts; /* by node */
    int *node_of;         /* by rank */
    int nodes;
    int ranks;
    int own_node;
    bool is_one_machine; /* see struct identity */
    int earlier_runs;    /* of rankup in this step, whose records the launcher still has */
    json_t *node_by_host;
};

void layout_init(struct layout *layout, int size);
/* Records the host of the next rank, from 0 up. */
void layout_add(struct layout *layout, const char *host);
/* Adds "n2 (ranks 2-3), n4 (rank 6)" for an array of node numbers. A long list is cut short. */
void layout_describe(const struct layout *layout, const json_t *nodes, struct text *text);
/* The fewest and the most ranks that a node has. */
void layout_count_extremes(const struct layout *layout, int *fewest, int *most);
void layout_free(struct layout *layout);

#endif
