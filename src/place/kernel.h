/*
 * Masks and memory policies, straight from and to the kernel: hwloc's own calls report success
 * and do nothing on a topology that it takes for another machine's.
 */
#ifndef RANKUP_PLACE_KERNEL_H
#define RANKUP_PLACE_KERNEL_H

#include <jansson.h>
#include <stdbool.h>

#include "util/error.h"

enum { CPUS_MAX = 65536 };

struct hwloc_bitmap_s;

/* The calling thread's mask as a Linux list, which the caller frees. */
char *kernel_get_cpus(struct error *err);
bool kernel_has_memory_policy(void);
/* A strict reader of Linux lists such as "0-3,8"; hwloc's own accepts nearly anything. */
int cpu_list_parse(const char *list, struct hwloc_bitmap_s *set, struct error *err);
/* The caller frees it. */
char *cpu_list_format(const struct hwloc_bitmap_s *set);

/* Each acts on the calling thread and on what it executes, and reads the result back. */
int place_apply_cpus(const json_t *rank, struct error *err);
int place_apply_memory(const json_t *rank, struct error *err);
/* RDMA pins memory, and Slurm often passes on the login node's low soft limit. */
int place_raise_memlock(struct error *err);

#endif
