/*
 * Rank 0's keeper. It holds the ports and NCCL's root, serves the nodes' rendezvous, the key-value
 * store and the store, and controls a watched job.
 */
#ifndef RANKUP_KEEPER_HEAD_H
#define RANKUP_KEEPER_HEAD_H

#include "keeper/keeper_config.h"

/* Returns when the node's ranks have ended, and a watched job has its verdict. */
int head_serve(struct keeper_config *config, struct error *err);

#endif
