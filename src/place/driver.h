/* What the GPU drivers tell through files. Reading them starts no GPU. */
#ifndef RANKUP_PLACE_DRIVER_H
#define RANKUP_PLACE_DRIVER_H

#include <stdbool.h>

#include "place/machine.h"
#include "util/text.h"

/*
 * Gives the machine's GPUs their UUIDs, minors and order. With whole_truth the drivers also decide
 * which GPUs exist, as they do for CUDA and HIP. root is "" but in tests.
 */
void driver_describe_gpus(struct machine *machine, const char *root, bool whole_truth);
/* Adds the GPU device files that this task may open, as " nvidia0 renderD128 ". */
void driver_list_device_files(const char *root, struct text *files);
/* files is such a list, or NULL for no restriction. */
bool driver_permits(const char *files, const struct gpu *gpu);

#endif
