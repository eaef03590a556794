/* What a watcher is given. */
#ifndef RANKUP_WATCHER_SETUP_H
#define RANKUP_WATCHER_SETUP_H

#include "net/channel.h"
#include "options/watch_options.h"
#include "proc/child.h"
#include "proto/watch.h"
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

#endif
