/* The backend for launchers without PMIx, and for the ranks of -n across nodes. */
#ifndef RANKUP_BOOTSTRAP_AGENT_BACKEND_H
#define RANKUP_BOOTSTRAP_AGENT_BACKEND_H

#include "bootstrap/backend.h"

extern const struct backend backend_agent;

/*
 * In the parent of count ranks: starts the node's agent, and waits for the other nodes. identity
 * gets the name by which the ranks find the agent, and their numbers. For a count of -1, the root
 * is told of the fault.
 */
int agent_backend_join_nodes(const struct launch *launch, const struct options *options, int count,
                             const struct error *fault, struct deadline *deadline,
                             struct identity *identity, struct error *err);

#endif
