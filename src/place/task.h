/* What one task brings to the node's plan. */
#ifndef RANKUP_PLACE_TASK_H
#define RANKUP_PLACE_TASK_H

#include <jansson.h>
#include <stdbool.h>

#include "util/error.h"
#include "util/strlist.h"

/* The strings are borrowed from the description. A variable that is not set is NULL. */
struct task {
    const char *cpus;         /* its inherited mask, as a Linux list */
    const char *device_files; /* see driver_list_device_files; NULL for no restriction */
    const char *cuda_visible;
    const char *rocr_visible;
    const char *hip_visible;
    const char *cuda_order;
    int step_gpus;   /* how many GPUs Slurm gave the step on this node; 0 or less if unknown */
    int user_cpus;   /* the user chose the mask with --cpu-bind */
    int user_memory; /* it has a memory policy already */
    int low_memlock;
};

/* The calling task's CPUs and GPUs. slurm_task: Slurm's binding variables are about this task. */
json_t *place_describe_task(const struct strlist *env, bool slurm_task, struct error *err);
int task_unpack(const json_t *description, struct task *task, struct error *err);

#endif
