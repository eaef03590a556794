/*
 * The root of an NCCL id, in a child of the keeper. NCCL fixes its interface at its first call and
 * has no way to stop a root, so each id gets a process of its own.
 */
#ifndef RANKUP_KEEPER_NCCL_ROOT_H
#define RANKUP_KEEPER_NCCL_ROOT_H

#include <jansson.h>

#include "keeper/loop.h"
#include "net/address.h"
#include "proc/task.h"
#include "proto/keeper_job.h"

struct nccl_root {
    struct keeper_job *job; /* borrowed; its nccl_env gets edited */
    struct task task;
    struct trigger trigger;
    bool has_answer; /* at once, or after a turn of the loop */
    struct nccl_answer answer;
    json_t *storage;
};

/* Ends any earlier root, and starts one that listens on that address's interface. */
int nccl_root_start(struct nccl_root *nccl_root, const struct address *address, struct error *err);
void nccl_root_close(struct nccl_root *nccl_root);

#endif
