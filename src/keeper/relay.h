/*
 * A keeper on a node other than rank 0's. It links the node's watchers to the head, and forwards
 * --loopback.
 */
#ifndef RANKUP_KEEPER_RELAY_H
#define RANKUP_KEEPER_RELAY_H

#include "keeper/keeper_config.h"

/* Returns when the node's ranks have ended. */
int relay_serve(struct keeper_config *config, struct error *err);

#endif
