/* What one client's bytes mean, and what it is answered. No socket is seen here. */
#ifndef RANKUP_STORE_SESSION_H
#define RANKUP_STORE_SESSION_H

#include <stdbool.h>
#include <sys/queue.h>

#include "store/outbox.h"
#include "store/request.h"
#include "store/table.h"
#include "util/error.h"
#include "util/text.h"

/* Why a client is dropped. */
enum drop_reason {
    DROP_REASON_OLD_PROTOCOL,
    DROP_REASON_TLS,
    DROP_REASON_OTHER_PROTOCOL,
    DROP_REASON_OPCODE,
    DROP_REASON_TOO_LARGE,
    DROP_REASON_NO_NUMBER,
    DROP_REASON_NO_ROOM,
    DROP_REASON_HOARDING,
    DROP_REASONS,
};

/* What all sessions share. */
struct shared_state {
    struct table table;
    TAILQ_HEAD(, session) woken; /* those whose wait has ended, with the answer in their outbox */
};

/* Starts as {.shared_state}, and must not move. */
struct session {
    struct shared_state *shared_state;
    struct text inbox;
    struct outbox outbox;
    bool greeted;
    bool paused; /* the inbox may hold whole requests, which wait for the outbox to empty */
    enum drop_reason drop_reason;

    struct walk walk;
    struct wait *waits;
    size_t wait_count;
    size_t keys_missing;
    bool is_woken;
    TAILQ_ENTRY(session) in_woken;
};

void shared_state_open(struct shared_state *shared_state, size_t limit);
/* NULL if there is none. */
struct session *shared_state_take_woken(struct shared_state *shared_state);
/* All sessions have ended. */
void shared_state_close(struct shared_state *shared_state);

/* Carries out the whole requests in the inbox, or pauses. After -1, drop_reason is set: end it. */
int session_advance(struct session *session, struct error *err);
size_t session_memory(const struct session *session);
void session_end(struct session *session);

#endif
