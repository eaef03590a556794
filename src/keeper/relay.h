/*
 * The life of a keeper on a node other than rank 0's. It links the node's watchers to the head, and
 * forwards --loopback.
 *
 * Its brief has node, processes, address, port (the head's), secret and master_port.
 * It answers with {} once it is ready, or with {problem, status}.
 */
#ifndef RANKUP_KEEPER_RELAY_H
#define RANKUP_KEEPER_RELAY_H

#include "keeper/keeper_config.h"

/* Returns when the node's ranks have ended. */
int relay_serve(struct keeper_config *config, struct error *err);

#endif
