/* The nodes that have come to the root, and the layout that they make. Pure. */
#ifndef RANKUP_AGENT_ROSTER_H
#define RANKUP_AGENT_ROSTER_H

#include "agent/config.h"
#include "util/text.h"

struct roster_node {
    struct node_entry entry;
    json_t *storage; /* of the entry */
    void *link;      /* the owner's; NULL for the root's own node */
    int order;       /* in which it came */
};

/* Starts with only its config. */
struct roster {
    const struct agent_config *config;
    struct roster_node *nodes;
    int count;
    int ranks;
};

/* Keeps the node, with a reference to its storage. Fails if it does not fit the others. */
int roster_add(struct roster *roster, struct roster_node node, struct error *err);
void roster_remove(struct roster *roster, const void *link);
/* NULL if it has not come. */
const struct roster_node *roster_find(const struct roster *roster, const void *link);
bool roster_is_full(const struct roster *roster);
/* Sorts the nodes by their number, and sets hosts and node_of, which the caller releases. */
int roster_lay_out(struct roster *roster, struct agent_layout *layout, struct error *err);
/* Adds "n2 (ranks 2-3)", or without ranks only the name. */
void roster_name_node(const struct roster_node *node, struct text *text);
/* Adds what follows "waiting for". */
void roster_name_missing(const struct roster *roster, struct text *text);
void roster_free(struct roster *roster);

#endif
