/*
 * Tells whether a rank's processes are writing a checkpoint, from their open files. Whatever needs
 * the checkpoints' file system runs on a thread, since that may be slow or hang.
 */
#ifndef RANKUP_WATCHER_SAVES_H
#define RANKUP_WATCHER_SAVES_H

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "proc/process.h"
#include "util/thread.h"

/* A checkpoint that is being written. */
struct save {
    char name[PATH_MAX]; /* as the pattern has it; empty if there is none */
    char real[PATH_MAX]; /* as /proc has it */
    bool is_folder;
};

/* Starts with only the pattern and the marker, either of which may be NULL. */
struct saves {
    const char *pattern, *marker;
    struct save current;
    pid_t writer;
    int64_t open_at; /* when a file of the current save was last seen open */
    int64_t looked_at;
    struct strlist unrelated; /* open files that belong to no checkpoint */

    bool is_looking; /* the thread has what follows */
    struct thread thread;
    struct strlist unknown;
    struct save found;
    bool was_open, searches;
};

/*
 * Waits a tenth of a second at most. While the file system has not answered, a save may go on.
 * searches: also one counts that has changed a moment ago, whichever rank is its writer.
 */
bool saves_go_on(struct saves *saves, const struct process *processes, int count, bool searches);

#endif
