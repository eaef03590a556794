#include "store/dialogue.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { KEYS_READY = 0, KEYS_NOT_READY = 1, WAIT_OVER = 0, WAIT_CANCELLED = 1 };
enum { PAUSE_AT = 64 << 10 };
enum { OLD_OPCODES = 12, TLS_HANDSHAKE = 22 };

/* One key of one client's wait. */
struct wait {
    struct dialogue *dialogue;
    struct slot *slot; /* NULL once the key has come */
    TAILQ_ENTRY(wait) in_slot;
};

void forum_open(struct forum *forum, size_t limit)
{
    *forum = (struct forum){.table = {.limit = limit}};
    TAILQ_INIT(&forum->woken);
}

static void leave_woken(struct dialogue *dialogue)
{
    if (dialogue->is_woken)
        TAILQ_REMOVE(&dialogue->forum->woken, dialogue, in_woken);
    dialogue->is_woken = false;
}

struct dialogue *forum_take_woken(struct forum *forum)
{
    struct dialogue *dialogue = TAILQ_FIRST(&forum->woken);

    if (dialogue)
        leave_woken(dialogue);
    return dialogue;
}

void forum_close(struct forum *forum)
{
    table_free(&forum->table);
}

static void stop_waiting(struct dialogue *dialogue)
{
    for (size_t i = 0; i < dialogue->wait_count; i++) {
        struct wait *wait = &dialogue->waits[i];
        if (wait->slot) {
            TAILQ_REMOVE(&wait->slot->waits, wait, in_slot);
            table_tidy(&dialogue->forum->table, wait->slot);
        }
    }
    free(dialogue->waits);
    dialogue->waits = NULL;
    dialogue->wait_count = dialogue->keys_missing = 0;
}

static int begin_wait(struct dialogue *dialogue, size_t keys, struct error *err)
{
    stop_waiting(dialogue);
    dialogue->waits = allocated(malloc(keys * sizeof(struct wait)), err);
    return dialogue->waits ? 0 : -1;
}

static void wait_for(struct dialogue *dialogue, struct slot *slot)
{
    struct wait *wait = &dialogue->waits[dialogue->wait_count++];

    *wait = (struct wait){.dialogue = dialogue, .slot = slot};
    TAILQ_INSERT_TAIL(&slot->waits, wait, in_slot);
    dialogue->keys_missing++;
}

/* Gives the key to its waiters in turn, until most of them have all that they wait for. */
static void wake(struct slot *slot, size_t most)
{
    while (most && !TAILQ_EMPTY(&slot->waits)) {
        struct wait *wait = TAILQ_FIRST(&slot->waits);
        struct dialogue *dialogue = wait->dialogue;
        TAILQ_REMOVE(&slot->waits, wait, in_slot);
        wait->slot = NULL;
        if (--dialogue->keys_missing)
            continue;
        most--;
        outbox_add_byte(&dialogue->outbox, WAIT_OVER);
        if (!dialogue->is_woken)
            TAILQ_INSERT_TAIL(&dialogue->forum->woken, dialogue, in_woken);
        dialogue->is_woken = true;
    }
}

static struct slot *take_slot(const struct dialogue *dialogue, struct bytes *request)
{
    return table_find(&dialogue->forum->table, request_take_string(request));
}

static bool is_present(const struct slot *slot)
{
    return slot && (slot->value || slot->queue_length);
}

typedef int change_fn(struct table *, struct slot *, struct bytes, struct error *);

static struct slot *change(struct dialogue *dialogue, change_fn *how, struct bytes key,
                           struct bytes bytes, struct error *err)
{
    struct table *table = &dialogue->forum->table;
    struct slot *slot = table_enter(table, key, err);

    if (slot && how(table, slot, bytes, err) < 0) {
        table_tidy(table, slot);
        return NULL;
    }
    return slot;
}

static int write_pairs(struct dialogue *dialogue, change_fn *how, struct bytes pairs,
                       struct error *err)
{
    while (pairs.length) {
        struct bytes key = request_take_string(&pairs);
        struct slot *slot = change(dialogue, how, key, request_take_string(&pairs), err);
        if (!slot)
            return -1;
        /* An item of a queue serves one client. */
        wake(slot, how == table_push ? 1 : SIZE_MAX);
    }
    return 0;
}

static int compare_set(struct dialogue *dialogue, struct bytes request, struct error *err)
{
    struct bytes key = request_take_string(&request);
    struct bytes expected = request_take_string(&request);
    struct slot *slot = table_find(&dialogue->forum->table, key);
    const struct value *old = slot ? slot->value : NULL;

    if (!old && expected.length) {
        outbox_add_string(&dialogue->outbox, expected);
        return 0;
    }
    if (!old || (old->length == expected.length && !memcmp(old->data, expected.data, old->length)))
        slot = change(dialogue, table_set, key, request_take_string(&request), err);
    if (!slot)
        return -1;
    wake(slot, SIZE_MAX);
    outbox_add_value(&dialogue->outbox, slot->value);
    return 0;
}

/* A counter is decimal text. As in PyTorch, what follows the digits is ignored, and sums wrap. */
static struct slot *count_up(struct dialogue *dialogue, struct bytes key, uint64_t *number,
                             struct error *err)
{
    const struct slot *slot = table_find(&dialogue->forum->table, key);
    char digits[24];

    if (slot && slot->value) {
        char *end;
        errno = 0;
        *number += (uint64_t)strtoll(slot->value->data, &end, 10);
        if (errno || end == slot->value->data) {
            dialogue->offence = OFFENCE_NO_NUMBER;
            error_set(err, STATUS_FAILED,
                      "it counted on the key '%.*s', which holds no 64-bit number; give the "
                      "counter a key of its own",
                      (int)(key.length < 200 ? key.length : 200), key.data);
            return NULL;
        }
    }
    (void)format_into(digits, sizeof(digits), "%" PRId64, (int64_t)*number);
    return change(dialogue, table_set, key, (struct bytes){digits, strlen(digits)}, err);
}

static int add(struct dialogue *dialogue, struct bytes request, struct error *err)
{
    struct bytes key = request_take_string(&request);
    uint64_t number = request_take_number(&request);
    struct slot *slot = count_up(dialogue, key, &number, err);

    if (!slot)
        return -1;
    wake(slot, SIZE_MAX);
    outbox_add_number(&dialogue->outbox, number);
    return 0;
}

static int barrier(struct dialogue *dialogue, struct bytes request, struct error *err)
{
    struct bytes key = request_take_string(&request);
    int64_t world_size = (int64_t)request_take_number(&request);
    uint64_t arrived = 1;

    if (begin_wait(dialogue, 1, err) < 0)
        return -1;
    struct slot *slot = count_up(dialogue, key, &arrived, err);
    if (!slot)
        return -1;
    wait_for(dialogue, slot);
    if ((int64_t)arrived >= world_size)
        wake(slot, SIZE_MAX);
    return 0;
}

static size_t count_missing(const struct dialogue *dialogue, struct bytes keys)
{
    size_t missing = 0;

    while (keys.length)
        missing += !is_present(take_slot(dialogue, &keys));
    return missing;
}

static int wait_for_keys(struct dialogue *dialogue, struct bytes keys, struct error *err)
{
    size_t missing = count_missing(dialogue, keys);

    if (!missing) {
        stop_waiting(dialogue);
        outbox_add_byte(&dialogue->outbox, WAIT_OVER);
        return 0;
    }
    if (begin_wait(dialogue, missing, err) < 0)
        return -1;
    while (keys.length) {
        struct slot *slot = table_enter(&dialogue->forum->table, request_take_string(&keys), err);
        if (!slot)
            return -1;
        if (!is_present(slot))
            wait_for(dialogue, slot);
    }
    return 0;
}

static void get(struct dialogue *dialogue, struct bytes keys)
{
    while (keys.length) {
        const struct slot *slot = take_slot(dialogue, &keys);
        outbox_add_value(&dialogue->outbox, slot ? slot->value : NULL);
    }
}

static void delete_key(struct dialogue *dialogue, struct slot *slot)
{
    outbox_add_number(&dialogue->outbox, slot && slot->value);
    if (slot) {
        table_unset(&dialogue->forum->table, slot);
        table_tidy(&dialogue->forum->table, slot);
    }
}

static void tell_queue(struct dialogue *dialogue, struct slot *slot, bool pop)
{
    outbox_add_number(&dialogue->outbox, slot ? slot->queue_length : 0);
    if (pop && slot && slot->queue_length) {
        struct value *value = table_pop(slot);
        outbox_add_value(&dialogue->outbox, value);
        value_release(value);
        table_tidy(&dialogue->forum->table, slot);
    }
}

static void list_keys(struct dialogue *dialogue)
{
    const struct table *table = &dialogue->forum->table;

    outbox_add_number(&dialogue->outbox, table->value_count);
    for (const struct slot *slot = LIST_FIRST(&table->slots); slot;
         slot = LIST_NEXT(slot, in_table)) {
        if (slot->value)
            outbox_add_string(&dialogue->outbox, slot->key);
    }
}

static int carry_out(struct dialogue *dialogue, struct bytes request, struct error *err)
{
    enum opcode opcode = (unsigned char)*request_take_fixed(&request, 1).data;

    /* The walk has checked the count, and the request's length says the same. */
    if (opcode == OP_CHECK || opcode == OP_WAIT || opcode == OP_MULTI_GET || opcode == OP_MULTI_SET)
        (void)request_take_number(&request);
    switch (opcode) {
    case OP_SET:
    case OP_MULTI_SET:
        return write_pairs(dialogue, table_set, request, err);
    case OP_APPEND:
        return write_pairs(dialogue, table_append, request, err);
    case OP_QUEUE_PUSH:
        return write_pairs(dialogue, table_push, request, err);
    case OP_COMPARE_SET:
        return compare_set(dialogue, request, err);
    case OP_ADD:
        return add(dialogue, request, err);
    case OP_BARRIER:
        return barrier(dialogue, request, err);
    case OP_WAIT:
        return wait_for_keys(dialogue, request, err);
    case OP_CANCEL_WAIT:
        stop_waiting(dialogue);
        outbox_add_byte(&dialogue->outbox, WAIT_CANCELLED);
        break;
    case OP_CHECK:
        outbox_add_byte(&dialogue->outbox,
                        count_missing(dialogue, request) ? KEYS_NOT_READY : KEYS_READY);
        break;
    case OP_GET:
    case OP_MULTI_GET:
        get(dialogue, request);
        break;
    case OP_DELETE_KEY:
        delete_key(dialogue, take_slot(dialogue, &request));
        break;
    case OP_QUEUE_POP:
    case OP_QUEUE_LEN:
        tell_queue(dialogue, take_slot(dialogue, &request), opcode == OP_QUEUE_POP);
        break;
    case OP_NUM_KEYS:
        outbox_add_number(&dialogue->outbox, dialogue->forum->table.value_count);
        break;
    case OP_LIST_KEYS:
        list_keys(dialogue);
        break;
    case OP_PING:
        outbox_add(&dialogue->outbox, request);
        break;
    case OP_VALIDATE:
    case OPCODES:
        break;
    }
    return 0;
}

/* Gives 1 if input starts with VALIDATE and its magic, 0 if that is not known yet, or -1. */
static int check_greeting(struct dialogue *dialogue, struct bytes input, struct error *err)
{
    unsigned char opcode = (unsigned char)input.data[0];
    uint32_t word = 0;

    if (opcode == OP_VALIDATE && input.length <= sizeof(word))
        return 0;
    if (opcode == OP_VALIDATE)
        memcpy(&word, input.data + 1, sizeof(word));
    if (word == VALIDATE_MAGIC)
        return 1;
    /* In the old protocol 0 is SET, and a key's length follows it. */
    if (opcode < OLD_OPCODES && word <= STORE_KEY_MAX) {
        dialogue->offence = OFFENCE_OLD_PROTOCOL;
        return fail(err, "it speaks the older protocol of PyTorch before 2.2; use --store=engine");
    }
    if (opcode == TLS_HANDSHAKE) {
        dialogue->offence = OFFENCE_TLS;
        return fail(err, "it asks for TLS, which only PyTorch's own store has; use --store=engine");
    }
    dialogue->offence = OFFENCE_OTHER_PROTOCOL;
    return fail(err, "it does not speak PyTorch's store protocol; if the program has another use "
                     "for MASTER_PORT, use --store=engine");
}

/* Gives 1 if the request at the front of input was whole and is done, 0 if it is not whole, or -1.
 */
static int take_request(struct dialogue *dialogue, struct bytes *input, struct error *err)
{
    unsigned char opcode = (unsigned char)input->data[0];
    int result = dialogue->greeted ? 1 : check_greeting(dialogue, *input, err);

    if (result <= 0)
        return result;
    if (opcode >= OPCODES || (opcode == OP_VALIDATE && dialogue->greeted)) {
        dialogue->offence = OFFENCE_OPCODE;
        return fail(err,
                    "its opcode %u is unknown, so its PyTorch may be newer than this rankup; "
                    "use --store=engine",
                    opcode);
    }
    dialogue->greeted = true;
    dialogue->offence = OFFENCE_TOO_LARGE;
    result = request_walk(&dialogue->walk, *input, err);
    if (result <= 0)
        return result;
    struct bytes request = request_take_fixed(input, dialogue->walk.length);
    dialogue->walk = (struct walk){0};
    dialogue->offence = OFFENCE_NO_ROOM;
    return carry_out(dialogue, request, err) < 0 ? -1 : 1;
}

int dialogue_advance(struct dialogue *dialogue, struct error *err)
{
    struct text *inbox = &dialogue->inbox;
    struct bytes input = {inbox->data, inbox->length};
    int result = 1;

    while (result > 0 && input.length && dialogue->outbox.length < PAUSE_AT)
        result = take_request(dialogue, &input, err);
    if (result < 0)
        return -1;
    if (inbox->failed || dialogue->outbox.text.failed) {
        dialogue->offence = OFFENCE_NO_ROOM;
        return fail_no_memory(err);
    }
    dialogue->paused = result > 0 && input.length;
    if (input.length < inbox->length) {
        /* A new buffer, so that a long request's memory is given back. */
        struct text rest = {0};
        if (input.length)
            text_add_bytes(&rest, input.data, input.length);
        text_free(inbox);
        *inbox = rest;
        dialogue->paused |= rest.failed;
    }
    return 0;
}

size_t dialogue_memory(const struct dialogue *dialogue)
{
    return dialogue->inbox.length + outbox_memory(&dialogue->outbox) +
           dialogue->wait_count * sizeof(struct wait);
}

void dialogue_end(struct dialogue *dialogue)
{
    stop_waiting(dialogue);
    leave_woken(dialogue);
    text_free(&dialogue->inbox);
    outbox_free(&dialogue->outbox);
}
