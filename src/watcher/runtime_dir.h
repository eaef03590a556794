/* A private folder through which an engine can tell its watcher more than output does. */
#ifndef RANKUP_WATCHER_RUNTIME_DIR_H
#define RANKUP_WATCHER_RUNTIME_DIR_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "proto/job.h"
#include "util/error.h"
#include "util/text.h"
#include "watcher/tail.h"

struct runtime_dir {
    char folder[PATH_MAX - 16]; /* empty if there is none */
    int folder_fd;      /* has the kernel send SIGCHLD when a file is removed; -1 if it cannot */
    int64_t restore_at; /* or NEVER */
    int heartbeat;      /* open, so that a beat outlasts the file's removal */
    bool excused;       /* a removal has counted as a beat, and none has come since */
    int64_t beat_stamp; /* the heartbeat's time when it was last looked at */
    int64_t looked_at;
    int64_t beat_at;
};

int runtime_dir_open(struct runtime_dir *dir, struct error *err);
/* Forgets the last attempt. */
void runtime_dir_reset(struct runtime_dir *dir);
/* Makes the folder again if a cleaner has removed it. Fails once if it cannot, and gives it up. */
int runtime_dir_restore(struct runtime_dir *dir, struct error *err);
/* When to call that next. */
int64_t runtime_dir_next_look(const struct runtime_dir *dir);
/* When the last heartbeat was, on the monotonic clock. */
int64_t runtime_dir_beat_at(struct runtime_dir *dir);
/* Replaces the tail with the traceback in TORCHELASTIC_ERROR_FILE, if there is one. */
void runtime_dir_read_error(const struct runtime_dir *dir, struct tail *tail);
/* Adds the stacks of a process that offers them in RANKUP_STACK_FILE. */
void runtime_dir_fetch_stacks(const struct runtime_dir *dir, pid_t but_for, struct text *dump);
void runtime_dir_close(struct runtime_dir *dir);

#endif
