/* A watched task: the thin parent of one rank's engine, which does as the controller says. */
#ifndef RANKUP_WATCHER_WATCHER_H
#define RANKUP_WATCHER_WATCHER_H

#include "net/channel.h"
#include "options/watch_options.h"
#include "proc/child.h"
#include "watcher/runtime_dir.h"

struct watcher_setup {
    const struct watch_options *options;
    int64_t grace;
    int64_t start_timeout;
    const char *resume_pattern, *resume_marker; /* or NULL */
    const struct inherited *inherited;
    const char *host;
    int rank;
    int size;
    bool probes;
    bool runs_python; /* see python_loads_probe */
    bool shares_console;
    bool has_slow_console;  /* a launcher may be carrying its output */
    struct channel *keeper; /* see watcher_greet */
    struct runtime_dir *runtime_dir;

    /* Before the first attempt. It keeps its own deadline. */
    int (*check)(void *context, struct error *err);
    /*
     * Makes an attempt's program, which has no path if there is nothing to run, and its log folder
     * or NULL. restart is NULL for the first attempt. It runs on a thread that may be given up.
     */
    int (*prepare)(void *context, const struct message *restart, struct program *program,
                   const char **log_folder, struct error *err);
    void *context;
};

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
