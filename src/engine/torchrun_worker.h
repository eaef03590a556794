/* Turns torchrun's options into rankup's, so that a worker gets what torchrun would give it. */
#ifndef RANKUP_ENGINE_TORCHRUN_WORKER_H
#define RANKUP_ENGINE_TORCHRUN_WORKER_H

#include "options/options.h"

struct torchrun_worker {
    const char *program; /* argv[0] */
    const char *host;
    const char *token; /* the same in the workers of a node */
    int rank, local_rank, local_size;
};

/* Before rankup.conf and RANKUP_OPTIONS, which may change them. */
void torchrun_set_defaults(const struct torchrun *torchrun, const struct strlist *env,
                           struct options *options);
/* After those. worker is NULL in the workers' parent. options borrows from static storage. */
void torchrun_apply(const struct torchrun *torchrun, const struct torchrun_worker *worker,
                    const struct strlist *env, struct options *options);

#endif
