#include "store/table.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "util/memory.h"

/* A balanced tree: no choice of keys makes it slow, and it never pauses to grow. */
static int compare_keys(const void *left, const void *right)
{
    const struct bytes *a = left, *b = right;

    if (a->length != b->length)
        return a->length < b->length ? -1 : 1;
    return memcmp(a->data, b->data, a->length);
}

static int check_room(const struct table *table, size_t more, struct error *err)
{
    if (table->used + more > table->limit)
        return fail(err,
                    "the store is full, at %zu MiB; delete keys that are done with, or use "
                    "--store=engine",
                    table->limit >> 20);
    return 0;
}

struct slot *table_find(const struct table *table, struct bytes key)
{
    struct slot **found = tfind(&key, &table->tree, compare_keys);

    return found ? *found : NULL;
}

struct slot *table_enter(struct table *table, struct bytes key, struct error *err)
{
    struct slot *slot = table_find(table, key);

    if (slot)
        return slot;
    if (check_room(table, sizeof(*slot) + key.length, err) < 0)
        return NULL;
    slot = must_have(malloc(sizeof(*slot) + key.length));
    *slot = (struct slot){.key = {memcpy(slot + 1, key.data, key.length), key.length}};
    STAILQ_INIT(&slot->queue);
    TAILQ_INIT(&slot->waits);
    (void)must_have(tsearch(slot, &table->tree, compare_keys));
    LIST_INSERT_HEAD(&table->slots, slot, in_table);
    table->used += sizeof(*slot) + key.length;
    return slot;
}

void table_tidy(struct table *table, struct slot *slot)
{
    if (slot->value || slot->queue_length || !TAILQ_EMPTY(&slot->waits))
        return;
    (void)tdelete(slot, &table->tree, compare_keys);
    LIST_REMOVE(slot, in_table);
    table->used -= sizeof(*slot) + slot->key.length;
    free(slot);
}

void table_free(struct table *table)
{
    for (struct slot *slot = LIST_FIRST(&table->slots), *next; slot; slot = next) {
        next = LIST_NEXT(slot, in_table);
        table_unset(table, slot);
        while (slot->queue_length)
            value_release(table_pop(slot));
        table_tidy(table, slot);
    }
}

void value_release(struct value *value)
{
    if (!value || --value->holders)
        return;
    *value->used -= sizeof(*value) + value->length;
    free(value);
}

static void extend(struct value *value, struct bytes bytes)
{
    *value->used += bytes.length;
    memcpy(value->data + value->length, bytes.data, bytes.length);
    value->length += bytes.length;
    value->data[value->length] = '\0';
}

/* Spare capacity is not counted: where it is large, its pages are untouched. */
static struct value *make_value(struct table *table, struct bytes bytes, size_t capacity)
{
    struct value *value = must_have(malloc(sizeof(*value) + capacity + 1));

    *value = (struct value){.used = &table->used, .holders = 1, .capacity = capacity};
    table->used += sizeof(*value);
    extend(value, bytes);
    return value;
}

void table_unset(struct table *table, struct slot *slot)
{
    table->value_count -= slot->value != NULL;
    value_release(slot->value);
    slot->value = NULL;
}

/* bytes may be the slot's own. */
static void replace(struct table *table, struct slot *slot, struct bytes bytes, size_t capacity)
{
    struct value *value = make_value(table, bytes, capacity);

    table_unset(table, slot);
    slot->value = value;
    table->value_count++;
}

int table_set(struct table *table, struct slot *slot, struct bytes bytes, struct error *err)
{
    const struct value *old = slot->value;
    size_t freed = old && old->holders == 1 ? sizeof(*old) + old->length : 0;
    size_t size = sizeof(*old) + bytes.length;

    if (size > freed && check_room(table, size - freed, err) < 0)
        return -1;
    replace(table, slot, bytes, bytes.length);
    return 0;
}

int table_append(struct table *table, struct slot *slot, struct bytes bytes, struct error *err)
{
    const struct value *old = slot->value;

    if (!old)
        return table_set(table, slot, bytes, err);
    size_t length = old->length + bytes.length;
    if (check_room(table, old->holders > 1 ? sizeof(*old) + length : bytes.length, err) < 0)
        return -1;
    if (old->holders > 1 || length > old->capacity)
        replace(table, slot, (struct bytes){old->data, old->length}, length + length / 2);
    extend(slot->value, bytes);
    return 0;
}

int table_push(struct table *table, struct slot *slot, struct bytes bytes, struct error *err)
{
    if (check_room(table, sizeof(struct value) + bytes.length, err) < 0)
        return -1;
    struct value *value = make_value(table, bytes, bytes.length);
    STAILQ_INSERT_TAIL(&slot->queue, value, in_queue);
    slot->queue_length++;
    return 0;
}

struct value *table_pop(struct slot *slot)
{
    struct value *value = STAILQ_FIRST(&slot->queue);

    STAILQ_REMOVE_HEAD(&slot->queue, in_queue);
    slot->queue_length--;
    return value;
}
