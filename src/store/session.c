#include "store/session.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "util/memory.h"

enum { KEYS_READY = 0, KEYS_NOT_READY = 1, WAIT_OVER = 0, WAIT_CANCELLED = 1 };
enum { PAUSE_AT = 64 << 10 };
enum { OLD_OPCODES = 12, TLS_HANDSHAKE = 22 };

/* One key of one client's wait. */
struct wait {
    struct session *session;
    struct slot *slot; /* NULL once the key has come */
    TAILQ_ENTRY(wait) in_slot;
};

void shared_state_open(struct shared_state *shared_state, size_t limit)
{
    *shared_state = (struct shared_state){.table = {.limit = limit}};
    TAILQ_INIT(&shared_state->woken);
}

static void leave_woken(struct session *session)
{
    if (session->is_woken)
        TAILQ_REMOVE(&session->shared_state->woken, session, in_woken);
    session->is_woken = false;
}

struct session *shared_state_take_woken(struct shared_state *shared_state)
{
    struct session *session = TAILQ_FIRST(&shared_state->woken);

    if (session)
        leave_woken(session);
    return session;
}

void shared_state_close(struct shared_state *shared_state)
{
    table_free(&shared_state->table);
}

static void stop_waiting(struct session *session)
{
    for (size_t i = 0; i < session->wait_count; i++) {
        struct wait *wait = &session->waits[i];
        if (wait->slot) {
            TAILQ_REMOVE(&wait->slot->waits, wait, in_slot);
            table_tidy(&session->shared_state->table, wait->slot);
        }
    }
    free(session->waits);
    session->waits = NULL;
    session->wait_count = session->keys_missing = 0;
}

static void begin_wait(struct session *session, size_t keys)
{
    stop_waiting(session);
    session->waits = allocate(keys, sizeof(struct wait));
}

static void wait_for(struct session *session, struct slot *slot)
{
    struct wait *wait = &session->waits[session->wait_count++];

    *wait = (struct wait){.session = session, .slot = slot};
    TAILQ_INSERT_TAIL(&slot->waits, wait, in_slot);
    session->keys_missing++;
}

/* Gives the key to its waiters in turn, until most of them have all that they wait for. */
static void wake(struct slot *slot, size_t most)
{
    while (most && !TAILQ_EMPTY(&slot->waits)) {
        struct wait *wait = TAILQ_FIRST(&slot->waits);
        struct session *session = wait->session;
        TAILQ_REMOVE(&slot->waits, wait, in_slot);
        wait->slot = NULL;
        if (--session->keys_missing)
            continue;
        most--;
        outbox_add_byte(&session->outbox, WAIT_OVER);
        if (!session->is_woken)
            TAILQ_INSERT_TAIL(&session->shared_state->woken, session, in_woken);
        session->is_woken = true;
    }
}

static struct slot *take_slot(const struct session *session, struct bytes *request)
{
    return table_find(&session->shared_state->table, request_take_string(request));
}

static bool is_present(const struct slot *slot)
{
    return slot && (slot->value || slot->queue_length);
}

typedef int change_fn(struct table *, struct slot *, struct bytes, struct error *);

static struct slot *change(struct session *session, change_fn *how, struct bytes key,
                           struct bytes bytes, struct error *err)
{
    struct table *table = &session->shared_state->table;
    struct slot *slot = table_enter(table, key, err);

    if (slot && how(table, slot, bytes, err) < 0) {
        table_tidy(table, slot);
        return NULL;
    }
    return slot;
}

static int write_pairs(struct session *session, change_fn *how, struct bytes pairs,
                       struct error *err)
{
    while (pairs.length) {
        struct bytes key = request_take_string(&pairs);
        struct slot *slot = change(session, how, key, request_take_string(&pairs), err);
        if (!slot)
            return -1;
        /* An item of a queue serves one client. */
        wake(slot, how == table_push ? 1 : SIZE_MAX);
    }
    return 0;
}

static int compare_set(struct session *session, struct bytes request, struct error *err)
{
    struct bytes key = request_take_string(&request);
    struct bytes expected = request_take_string(&request);
    struct slot *slot = table_find(&session->shared_state->table, key);
    const struct value *old = slot ? slot->value : NULL;

    if (!old && expected.length) {
        outbox_add_string(&session->outbox, expected);
        return 0;
    }
    if (!old || (old->length == expected.length && !memcmp(old->data, expected.data, old->length)))
        slot = change(session, table_set, key, request_take_string(&request), err);
    if (!slot)
        return -1;
    wake(slot, SIZE_MAX);
    outbox_add_value(&session->outbox, slot->value);
    return 0;
}

/* A counter is decimal text. As in PyTorch, what follows the digits is ignored, and sums wrap. */
static struct slot *count_up(struct session *session, struct bytes key, uint64_t *number,
                             struct error *err)
{
    const struct slot *slot = table_find(&session->shared_state->table, key);
    char digits[24];

    if (slot && slot->value) {
        char *end;
        errno = 0;
        *number += (uint64_t)strtoll(slot->value->data, &end, 10);
        if (errno || end == slot->value->data) {
            session->drop_reason = DROP_REASON_NO_NUMBER;
            error_set(err, STATUS_FAILED,
                      "it counted on the key '%.*s', which holds no 64-bit number; give the "
                      "counter a key of its own",
                      (int)(key.length < 200 ? key.length : 200), key.data);
            return NULL;
        }
    }
    (void)format_into(digits, sizeof(digits), "%" PRId64, (int64_t)*number);
    return change(session, table_set, key, (struct bytes){digits, strlen(digits)}, err);
}

static int add(struct session *session, struct bytes request, struct error *err)
{
    struct bytes key = request_take_string(&request);
    uint64_t number = request_take_number(&request);
    struct slot *slot = count_up(session, key, &number, err);

    if (!slot)
        return -1;
    wake(slot, SIZE_MAX);
    outbox_add_number(&session->outbox, number);
    return 0;
}

static int barrier(struct session *session, struct bytes request, struct error *err)
{
    struct bytes key = request_take_string(&request);
    int64_t world_size = (int64_t)request_take_number(&request);
    uint64_t arrived = 1;

    begin_wait(session, 1);
    struct slot *slot = count_up(session, key, &arrived, err);
    if (!slot)
        return -1;
    wait_for(session, slot);
    if ((int64_t)arrived >= world_size)
        wake(slot, SIZE_MAX);
    return 0;
}

static size_t count_missing(const struct session *session, struct bytes keys)
{
    size_t missing = 0;

    while (keys.length)
        missing += !is_present(take_slot(session, &keys));
    return missing;
}

static int wait_for_keys(struct session *session, struct bytes keys, struct error *err)
{
    size_t missing = count_missing(session, keys);

    if (!missing) {
        stop_waiting(session);
        outbox_add_byte(&session->outbox, WAIT_OVER);
        return 0;
    }
    begin_wait(session, missing);
    while (keys.length) {
        struct slot *slot =
            table_enter(&session->shared_state->table, request_take_string(&keys), err);
        if (!slot)
            return -1;
        if (!is_present(slot))
            wait_for(session, slot);
    }
    return 0;
}

static void get(struct session *session, struct bytes keys)
{
    while (keys.length) {
        const struct slot *slot = take_slot(session, &keys);
        outbox_add_value(&session->outbox, slot ? slot->value : NULL);
    }
}

static void delete_key(struct session *session, struct slot *slot)
{
    outbox_add_number(&session->outbox, slot && slot->value);
    if (slot) {
        table_unset(&session->shared_state->table, slot);
        table_tidy(&session->shared_state->table, slot);
    }
}

static void answer_queue(struct session *session, struct slot *slot, bool pop)
{
    outbox_add_number(&session->outbox, slot ? slot->queue_length : 0);
    if (pop && slot && slot->queue_length) {
        struct value *value = table_pop(slot);
        outbox_add_value(&session->outbox, value);
        value_release(value);
        table_tidy(&session->shared_state->table, slot);
    }
}

static void list_keys(struct session *session)
{
    const struct table *table = &session->shared_state->table;

    outbox_add_number(&session->outbox, table->value_count);
    for (const struct slot *slot = LIST_FIRST(&table->slots); slot;
         slot = LIST_NEXT(slot, in_table)) {
        if (slot->value)
            outbox_add_string(&session->outbox, slot->key);
    }
}

static int execute(struct session *session, struct bytes request, struct error *err)
{
    enum opcode opcode = (unsigned char)*request_take_fixed(&request, 1).data;

    /* The walk has checked the count, and the request's length says the same. */
    if (opcode == OP_CHECK || opcode == OP_WAIT || opcode == OP_MULTI_GET || opcode == OP_MULTI_SET)
        (void)request_take_number(&request);
    switch (opcode) {
    case OP_SET:
    case OP_MULTI_SET:
        return write_pairs(session, table_set, request, err);
    case OP_APPEND:
        return write_pairs(session, table_append, request, err);
    case OP_QUEUE_PUSH:
        return write_pairs(session, table_push, request, err);
    case OP_COMPARE_SET:
        return compare_set(session, request, err);
    case OP_ADD:
        return add(session, request, err);
    case OP_BARRIER:
        return barrier(session, request, err);
    case OP_WAIT:
        return wait_for_keys(session, request, err);
    case OP_CANCEL_WAIT:
        stop_waiting(session);
        outbox_add_byte(&session->outbox, WAIT_CANCELLED);
        break;
    case OP_CHECK:
        outbox_add_byte(&session->outbox,
                        count_missing(session, request) ? KEYS_NOT_READY : KEYS_READY);
        break;
    case OP_GET:
    case OP_MULTI_GET:
        get(session, request);
        break;
    case OP_DELETE_KEY:
        delete_key(session, take_slot(session, &request));
        break;
    case OP_QUEUE_POP:
    case OP_QUEUE_LEN:
        answer_queue(session, take_slot(session, &request), opcode == OP_QUEUE_POP);
        break;
    case OP_NUM_KEYS:
        outbox_add_number(&session->outbox, session->shared_state->table.value_count);
        break;
    case OP_LIST_KEYS:
        list_keys(session);
        break;
    case OP_PING:
        outbox_add(&session->outbox, request);
        break;
    case OP_VALIDATE:
    case OPCODES:
        break;
    }
    return 0;
}

/* Gives 1 if input starts with VALIDATE and its magic, 0 if that is not known yet, or -1. */
static int check_greeting(struct session *session, struct bytes input, struct error *err)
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
        session->drop_reason = DROP_REASON_OLD_PROTOCOL;
        return fail(err, "it speaks the older protocol of PyTorch before 2.2; use --store=engine");
    }
    if (opcode == TLS_HANDSHAKE) {
        session->drop_reason = DROP_REASON_TLS;
        return fail(err, "it asks for TLS, which only PyTorch's own store has; use --store=engine");
    }
    session->drop_reason = DROP_REASON_OTHER_PROTOCOL;
    return fail(err, "it does not speak PyTorch's store protocol; if the program has another use "
                     "for MASTER_PORT, use --store=engine");
}

/* Gives 1 if the first request of input was whole and is done, 0 if it is not whole, or -1. */
static int take_request(struct session *session, struct bytes *input, struct error *err)
{
    unsigned char opcode = (unsigned char)input->data[0];
    int result = session->greeted ? 1 : check_greeting(session, *input, err);

    if (result <= 0)
        return result;
    if (opcode >= OPCODES || (opcode == OP_VALIDATE && session->greeted)) {
        session->drop_reason = DROP_REASON_OPCODE;
        return fail(err,
                    "its opcode %u is unknown, so its PyTorch may be newer than this rankup; "
                    "use --store=engine",
                    opcode);
    }
    session->greeted = true;
    session->drop_reason = DROP_REASON_TOO_LARGE;
    result = request_walk(&session->walk, *input, err);
    if (result <= 0)
        return result;
    struct bytes request = request_take_fixed(input, session->walk.length);
    session->walk = (struct walk){0};
    session->drop_reason = DROP_REASON_NO_ROOM;
    return execute(session, request, err) < 0 ? -1 : 1;
}

int session_advance(struct session *session, struct error *err)
{
    struct text *inbox = &session->inbox;
    struct bytes input = {inbox->data, inbox->length};
    int result = 1;

    while (result > 0 && input.length && session->outbox.length < PAUSE_AT)
        result = take_request(session, &input, err);
    if (result < 0)
        return -1;
    session->paused = result > 0 && input.length;
    if (input.length < inbox->length) {
        /* A new buffer, so that a long request's memory is given back. */
        struct text rest = {0};
        if (input.length)
            text_add_bytes(&rest, input.data, input.length);
        text_free(inbox);
        *inbox = rest;
    }
    return 0;
}

size_t session_memory(const struct session *session)
{
    return session->inbox.length + outbox_memory(&session->outbox) +
           session->wait_count * sizeof(struct wait);
}

void session_end(struct session *session)
{
    stop_waiting(session);
    leave_woken(session);
    text_free(&session->inbox);
    outbox_free(&session->outbox);
}
