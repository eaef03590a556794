/* What the store holds: under each key a value, a queue and those who wait, each optional. */
#ifndef RANKUP_STORE_TABLE_H
#define RANKUP_STORE_TABLE_H

#include <stddef.h>
#include <sys/queue.h>

#include "store/request.h"
#include "util/error.h"

/* Shared by the table and the replies that are still being sent, and unchanged while it is. */
struct value {
    size_t *used; /* its table's count */
    size_t holders;
    size_t length;
    size_t capacity;
    STAILQ_ENTRY(value) in_queue;
    char data[]; /* ends in a NUL beyond length */
};

struct slot {
    struct bytes key; /* first, so that a slot can be compared as its key */
    struct value *value;
    STAILQ_HEAD(, value) queue;
    size_t queue_length;
    TAILQ_HEAD(, wait) waits;
    LIST_ENTRY(slot) in_table;
};

/* Starts as {.limit = BYTES}, and must not move. */
struct table {
    size_t limit;
    size_t used;
    size_t value_count;
    void *tree;
    LIST_HEAD(, slot) slots;
};

struct slot *table_find(const struct table *table, struct bytes key);
/* Finds the slot or adds an empty one, which table_tidy takes away again if it stays so. */
struct slot *table_enter(struct table *table, struct bytes key, struct error *err);
void table_tidy(struct table *table, struct slot *slot);
/* No wait and no reply may be left. */
void table_free(struct table *table);

/* These three change nothing if they fail. */
int table_set(struct table *table, struct slot *slot, struct bytes bytes, struct error *err);
int table_append(struct table *table, struct slot *slot, struct bytes bytes, struct error *err);
int table_push(struct table *table, struct slot *slot, struct bytes bytes, struct error *err);
void table_unset(struct table *table, struct slot *slot);
/* The queue is not empty. The caller releases the value. */
struct value *table_pop(struct slot *slot);

void value_release(struct value *value);

#endif
