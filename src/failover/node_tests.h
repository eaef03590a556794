/* Finds out whether nodes live, by starting a task on each. */
#ifndef RANKUP_FAILOVER_NODE_TESTS_H
#define RANKUP_FAILOVER_NODE_TESTS_H

#include "failover/supervisor.h"

/*
 * Tests the nodes whose link is in that state, and marks those as lost that fail and are still in
 * it. A failure counts only if the batch script's own node passes meanwhile: else it may be
 * Slurm's.
 */
int node_tests_run(struct supervisor *supervisor, enum link_state link, struct error *err);

#endif
