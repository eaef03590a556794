/* Slurm's lists of nodes, such as "gpu[01-03,7],r[1-2]n[1-4]". Pure. */
#ifndef RANKUP_BOOTSTRAP_NODE_LIST_H
#define RANKUP_BOOTSTRAP_NODE_LIST_H

#include "util/strlist.h"

enum { NODE_LIST_MAX = 1 << 17 };

/* Adds each name, in order. Gives false for a list that is empty, malformed or too long. */
bool node_list_expand(const char *list, struct strlist *names);

#endif
