/* Finds out whether nodes live, by starting a task on each. */
#ifndef RANKUP_FAILOVER_NODE_TESTS_H
#define RANKUP_FAILOVER_NODE_TESTS_H

#include "failover/supervisor.h"

/*
 * Tests the nodes whose link is in that state, and marks those as lost that fail and are still in
 * it. It serves meanwhile, and leaves off when a node is known to be lost.
 */
int node_tests_run(struct supervisor *supervisor, enum link_state link, struct error *err);

#endif
