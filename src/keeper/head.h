/*
 * The life of rank 0's keeper. It holds the ports and NCCL's root, calls the roll of the nodes,
 * serves the board and the store, and referees a watched job.
 *
 * Its brief has nodes, ranks, processes, routes (see routes_pack), libraries and env (for NCCL),
 * and job (see referee_open). It answers with what nccl_make_id gives on the best route.
 */
#ifndef RANKUP_KEEPER_HEAD_H
#define RANKUP_KEEPER_HEAD_H

#include "keeper/post.h"

/* Returns when the node's ranks have ended, and a watched job has its verdict. */
int head_serve(struct post *post, struct error *err);

#endif
