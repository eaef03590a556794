/* Decides how a node's agent finds the others. Only resolving a name may block. */
#ifndef RANKUP_BOOTSTRAP_MEETING_H
#define RANKUP_BOOTSTRAP_MEETING_H

#include "agent/config.h"
#include "bootstrap/launch.h"

/* For tasks that are ranks. config borrows from launch. */
int meeting_of_ranks(const struct launch *launch, const struct options *options,
                     struct agent_config *config, struct error *err);
/*
 * For the parent of that many ranks: -n in each task of a step, or rankup-torchrun. count is -1 if
 * it comes only to tell of its fault.
 */
int meeting_of_nodes(const struct launch *launch, const struct options *options, int count,
                     struct agent_config *config, struct error *err);

#endif
