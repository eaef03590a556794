/* What one client's bytes mean, and what it is answered. No socket is seen here. */
#ifndef RANKUP_STORE_DIALOGUE_H
#define RANKUP_STORE_DIALOGUE_H

#include <stdbool.h>
#include <sys/queue.h>

#include "store/outbox.h"
#include "store/request.h"
#include "store/table.h"
#include "util/error.h"
#include "util/text.h"

/* Why a client is dropped. */
enum offence {
    OFFENCE_OLD_PROTOCOL,
    OFFENCE_TLS,
    OFFENCE_OTHER_PROTOCOL,
    OFFENCE_OPCODE,
    OFFENCE_TOO_LARGE,
    OFFENCE_NO_NUMBER,
    OFFENCE_NO_ROOM,
    OFFENCE_HOARDING,
    OFFENCES,
};

/* What all dialogues share. */
struct forum {
    struct table table;
    TAILQ_HEAD(, dialogue) woken; /* those whose wait has ended, with the answer in their outbox */
};

/* Starts as {.forum = FORUM}, and must not move. */
struct dialogue {
    struct forum *forum;
    struct text inbox;
    struct outbox outbox;
    bool greeted;
    bool paused; /* the inbox may hold whole requests, which wait for the outbox to empty */
    enum offence offence;

    struct walk walk;
    struct wait *waits;
    size_t wait_count;
    size_t keys_missing;
    bool is_woken;
    TAILQ_ENTRY(dialogue) in_woken;
};

void forum_open(struct forum *forum, size_t limit);
/* NULL if there is none. */
struct dialogue *forum_take_woken(struct forum *forum);
/* All dialogues have ended. */
void forum_close(struct forum *forum);

/* Carries out the whole requests in the inbox, or pauses. After -1, offence is set: end it. */
int dialogue_advance(struct dialogue *dialogue, struct error *err);
size_t dialogue_memory(const struct dialogue *dialogue);
void dialogue_end(struct dialogue *dialogue);

#endif
