/* A watched task: the thin parent of one rank's engine, which does as the controller says. */
#ifndef RANKUP_WATCHER_WATCHER_H
#define RANKUP_WATCHER_WATCHER_H

#include "watcher/setup.h"

struct watcher_end {
    int status;
    int signal;        /* what has cancelled the job, or 0 */
    bool gave_0;       /* its engine, in the last attempt */
    bool cut_off;      /* from the head, while this node's keeper lives */
    struct error lost; /* if it has a status, why there is no verdict */
};

/* During start-up: connects to the node's keeper. */
int watcher_greet(struct channel *keeper, const char *keeper_name, int rank,
                  const struct runtime_dir *runtime_dir, struct error *err);
/* Returns when the job is over. Call it on the main thread, and once only. */
void watcher_run(const struct watcher_setup *setup, struct watcher_end *end);

#endif
