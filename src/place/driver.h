/* What the GPU drivers tell through files. Reading them starts no GPU. */
#ifndef RANKUP_PLACE_DRIVER_H
#define RANKUP_PLACE_DRIVER_H

#include <jansson.h>
#include <stdbool.h>

#include "place/machine.h"
#include "util/text.h"

/*
 * The AMD GPUs that the calling task may use: their driver shows a task no others. Here and
 * below, root is "" but in tests.
 */
json_t *driver_list_amd_gpus(const char *root);
/*
 * Gives the machine's GPUs their UUIDs, minors and order. tasks are their descriptions, each with
 * such a list as amd_gpus. If authoritative, the drivers also decide which GPUs exist, as they do
 * for CUDA and HIP.
 */
int driver_describe_gpus(struct machine *machine, const char *root, const json_t *tasks,
                         bool authoritative, struct error *err);
/*
 * Adds the GPU device files that this task may open, as " nvidia0 renderD128 nvidia-cap21 ". The
 * last kind is for MIG instances.
 */
void driver_list_device_files(const char *root, struct text *files);
/* files is such a list, or NULL for no restriction. */
bool driver_permits(const char *files, const struct gpu *gpu);
/* How many of the files could be GPUs of that vendor. */
int driver_count_device_files(const char *files, enum vendor vendor);
/* Whether the two lists permit the same MIG instances, if any. */
bool driver_same_instances(const char *files, const char *other_files);

#endif
