/* The GPUs that one task sees, read from its variables as CUDA or HIP would read them. Pure. */
#ifndef RANKUP_PLACE_VISIBLE_H
#define RANKUP_PLACE_VISIBLE_H

#include <stdbool.h>

#include "place/machine.h"
#include "place/task.h"
#include "util/strlist.h"

enum { VISIBLE_MAX = GPUS_MAX, ENTRY_MAX = 80 };

struct visible_gpu {
    char name[ENTRY_MAX];  /* its entry in CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES */
    const struct gpu *gpu; /* NULL if only the runtime can tell which it is */
};

struct visible {
    struct visible_gpu items[VISIBLE_MAX];
    int count;
    bool needs_rewrite; /* as written, the variables would not show the runtime this list */
};

enum vendor visible_vendor(const struct machine *machine, const struct task *task);
/* Entries that the runtime would drop are dropped, with a warning. */
int visible_read(const struct machine *machine, const struct task *task, struct visible *visible,
                 struct strlist *warnings, struct error *err);
bool visible_is_mig(const struct visible_gpu *entry);
bool visible_same_gpu(const struct visible_gpu *a, const struct visible_gpu *b);

#endif
