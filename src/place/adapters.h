/* Lists a node's NICs, with what is known of their links. */
#ifndef RANKUP_PLACE_ADAPTERS_H
#define RANKUP_PLACE_ADAPTERS_H

#include "place/inventory.h"

/*
 * Replaces the machine's NICs with the fabric's, or the others if none of those is up. The kernel's
 * files below root, which is "" but in tests, tell more than the topology. NULL does without them.
 */
void adapters_list(struct machine *machine, const char *root);

#endif
