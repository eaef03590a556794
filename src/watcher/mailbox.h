/* A private folder through which an engine can tell its watcher more than output does. */
#ifndef RANKUP_WATCHER_MAILBOX_H
#define RANKUP_WATCHER_MAILBOX_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"
#include "util/text.h"
#include "watcher/tail.h"

#define MAILBOX_HEARTBEAT "/heartbeat"
#define MAILBOX_ERROR "/error.json"
#define MAILBOX_STACK "/stack"

struct mailbox {
    char folder[PATH_MAX - 16]; /* empty if there is none */
    int heartbeat;              /* open, so that a beat outlasts the file's removal */
    bool excused;               /* a removal has counted as a beat, and none has come since */
    int64_t beat_stamp;         /* the heartbeat's time when it was last looked at */
    int64_t looked_at;
    int64_t beat_at;
};

int mailbox_open(struct mailbox *mailbox, struct error *err);
/* Forgets the last attempt. */
void mailbox_reset(struct mailbox *mailbox);
/* Makes the folder again if a cleaner has removed it. Fails once if it cannot, and gives it up. */
int mailbox_keep(struct mailbox *mailbox, struct error *err);
/* When to call that next. */
int64_t mailbox_next_look(const struct mailbox *mailbox);
/* When the last heartbeat was, on the monotonic clock. */
int64_t mailbox_beat_at(struct mailbox *mailbox);
/* Replaces the tail with the traceback in TORCHELASTIC_ERROR_FILE, if there is one. */
void mailbox_read_error(const struct mailbox *mailbox, struct tail *tail);
/* Has an engine that offers it dump its stacks, and adds that of its main thread. */
void mailbox_fetch_stack(const struct mailbox *mailbox, struct text *stack);
void mailbox_close(struct mailbox *mailbox);

#endif
