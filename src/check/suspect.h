/* The node that a failed check points at, for rankup-failover. Pure. */
#ifndef RANKUP_CHECK_SUSPECT_H
#define RANKUP_CHECK_SUSPECT_H

#include <jansson.h>

/*
 * verdict is in the lines of collective_list_notes, and hosts by rank, with null for one that has
 * not come. Gives a rank of the node, or -1 if none stands out.
 */
int suspect_find(const char *verdict, const json_t *hosts);

#endif
