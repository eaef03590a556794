/*
 * Placement: each task describes itself, the node's leader plans for all of them, and each
 * applies its part. Descriptions and plans are JSON, since they travel between the ranks.
 */
#ifndef RANKUP_PLACE_PLACE_H
#define RANKUP_PLACE_PLACE_H

#include <jansson.h>

#include "place/kernel.h"
#include "place/request.h"
#include "place/task.h"
#include "util/error.h"

/* Call it before any thread exists: it takes hwloc's variables out of rankup's own environment. */
void place_prepare_process(const struct place_options *options);

/*
 * Plans a node for tasks, an array by local rank. Gives {"ranks": [...], "warnings": [...]}.
 * A rank has: cpus (a Linux list), cores (a count), bind (whether to set that mask), mems,
 * mempolicy ("preferred", "bind" or "inherited"), gpus (each with pci, index and name), mig (which
 * implies VISIBLE_OWN), nics, and env (variables to set, or with null to unset).
 */
json_t *place_plan_node(const struct place_request *request, const json_t *tasks,
                        struct error *err);

/* How many GPUs a task in this environment sees. */
int place_count_gpus(const struct place_request *request, struct error *err);

/* The work of PLACE_HELPER_OPTION: prints the PCI address of CUDA device 0. */
int place_print_first_gpu(char *const *libraries);

#endif
