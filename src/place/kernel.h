/*
 * Masks and memory policies, straight from and to the kernel: hwloc's own calls report success
 * and do nothing on a topology that it takes for another machine's.
 */
#ifndef RANKUP_PLACE_KERNEL_H
#define RANKUP_PLACE_KERNEL_H

#include <hwloc.h>
#include <stdbool.h>

#include "util/error.h"

enum { CPUS_MAX = 65536 };

/* The calling thread's mask as a Linux list, which the caller frees. */
char *kernel_get_cpus(struct error *err);
bool kernel_has_memory_policy(void);
/* A strict reader of Linux lists such as "0-3,8"; hwloc's own accepts nearly anything. */
int cpu_list_parse(const char *list, hwloc_bitmap_t set, struct error *err);
/* The caller frees it. */
char *cpu_list_format(hwloc_const_bitmap_t set);

#endif
