/* The part of an attempt's start that waits for file systems, on a thread that may be given up. */
#ifndef RANKUP_WATCHER_PREPARATION_H
#define RANKUP_WATCHER_PREPARATION_H

#include "util/thread.h"
#include "watcher/output.h"
#include "watcher/setup.h"

struct preparation {
    /* The owner sets these three, and leaves the rest zero at first. */
    const struct watcher_setup *setup;
    const char *probe_socket; /* or NULL */
    bool lists_imports;

    struct thread thread;
    struct message *restart; /* NULL for the first attempt */
    struct program program;
    struct strlist env; /* the program's, with the probe */
    struct output_plan plan;
    int result;
    struct error err;
};

int preparation_start(struct preparation *work, const struct message *restart, struct error *err);
/* Once the thread is done. Afterwards, program and plan are set. */
int preparation_finish(struct preparation *work, struct error *err);

#endif
