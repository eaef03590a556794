/* One client's unsent replies. A long value is shared, so 10,000 readers cost one copy of it. */
#ifndef RANKUP_STORE_OUTBOX_H
#define RANKUP_STORE_OUTBOX_H

#include <stdint.h>
#include <sys/uio.h>

#include "store/table.h"
#include "util/text.h"

/* Starts as {0}, and holds no memory while it is empty. */
struct outbox {
    size_t length;    /* all that is unsent */
    struct text text; /* the bytes around the shared values */
    size_t text_sent;
    STAILQ_HEAD(, insert) inserts;
    size_t insert_count;
};

void outbox_add(struct outbox *outbox, struct bytes bytes);
void outbox_add_byte(struct outbox *outbox, char byte);
void outbox_add_number(struct outbox *outbox, uint64_t number);
void outbox_add_string(struct outbox *outbox, struct bytes bytes);
/* NULL is sent as an empty value. */
void outbox_add_value(struct outbox *outbox, struct value *value);

/* Points up to count pieces at the next bytes, and tells how many it used. */
size_t outbox_peek(const struct outbox *outbox, struct iovec *pieces, size_t count);
void outbox_drop(struct outbox *outbox, size_t sent);
size_t outbox_memory(const struct outbox *outbox);
void outbox_free(struct outbox *outbox);

#endif
