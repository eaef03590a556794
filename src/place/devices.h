/* Which GPUs each rank drives, and which it is shown. Pure. */
#ifndef RANKUP_PLACE_DEVICES_H
#define RANKUP_PLACE_DEVICES_H

#include "place/request.h"
#include "place/task.h"
#include "place/visible.h"
#include "util/text.h"

struct rank_devices {
    struct visible visible; /* in: what its task was given */
    int first_alike;        /* the first local rank that was given the same list */
    int first;              /* it drives count entries of visible, from first on, wrapping around */
    int count;
    int indexes[VISIBLE_MAX]; /* of those, for cudaSetDevice */
    bool mig;     /* some rank of the node has a MIG instance, so it is shown only its own */
    bool rewrite; /* the engine's variable must become list */
    struct text list;
};

const struct visible_gpu *devices_driven(const struct rank_devices *rank, int nth);
/* ranks and tasks are by local rank. The caller frees each list, also after a failure. */
int devices_assign(const struct place_request *request, const struct task *tasks,
                   struct rank_devices *ranks, int count, struct strlist *warnings,
                   struct error *err);

#endif
