#include "store/request.h"

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

enum { NUMBER_SIZE = sizeof(uint64_t), WORD_SIZE = sizeof(uint32_t) };

/* k: a key. v: a value. n: 64 bits. w: 32 bits. A leading *: a count, and the rest that often. */
static const char *const shapes[OPCODES] = {
    [OP_VALIDATE] = "w",   [OP_SET] = "kv",     [OP_COMPARE_SET] = "kvv", [OP_GET] = "k",
    [OP_ADD] = "kn",       [OP_CHECK] = "*k",   [OP_WAIT] = "*k",         [OP_NUM_KEYS] = "",
    [OP_DELETE_KEY] = "k", [OP_APPEND] = "kv",  [OP_MULTI_GET] = "*k",    [OP_MULTI_SET] = "*kv",
    [OP_CANCEL_WAIT] = "", [OP_PING] = "w",     [OP_QUEUE_PUSH] = "kv",   [OP_QUEUE_POP] = "k",
    [OP_QUEUE_LEN] = "k",  [OP_LIST_KEYS] = "", [OP_BARRIER] = "kn",
};

struct bytes request_take_fixed(struct bytes *request, size_t length)
{
    struct bytes field = {request->data, length};

    request->data += length;
    request->length -= length;
    return field;
}

uint64_t request_take_number(struct bytes *request)
{
    uint64_t number;

    memcpy(&number, request_take_fixed(request, NUMBER_SIZE).data, NUMBER_SIZE);
    return number;
}

struct bytes request_take_string(struct bytes *request)
{
    return request_take_fixed(request, request_take_number(request));
}

static int walk_field(struct walk *walk, char kind, struct bytes rest, struct error *err)
{
    size_t size = kind == 'w' ? WORD_SIZE : NUMBER_SIZE;

    (void)request_take_fixed(&rest, walk->length);
    if (rest.length < size)
        return 0;
    if (kind == 'k' || kind == 'v') {
        uint64_t length = request_take_number(&rest);
        unsigned limit = kind == 'k' ? STORE_KEY_MAX : STORE_VALUE_MAX;
        if (length > limit)
            return fail(err, "a %s of %" PRIu64 " bytes is over PyTorch's limit of %u",
                        kind == 'k' ? "key" : "value", length, limit);
        if (rest.length < length)
            return 0;
        size += length;
    }
    walk->length += size;
    walk->fields++;
    return 1;
}

int request_walk(struct walk *walk, struct bytes input, struct error *err)
{
    struct bytes rest = input;
    const char *shape = shapes[(unsigned char)*request_take_fixed(&rest, 1).data];
    uint64_t repeats = 1;

    if (*shape == '*') {
        shape++;
        if (rest.length < NUMBER_SIZE)
            return 0;
        repeats = request_take_number(&rest);
        if (repeats > STORE_KEYS_MAX)
            return fail(err, "a request of %" PRIu64 " keys is over PyTorch's limit of %d", repeats,
                        STORE_KEYS_MAX);
    }
    if (walk->length == 0)
        walk->length = input.length - rest.length;
    size_t period = strlen(shape);
    int result = 1;
    while (result > 0 && walk->fields < repeats * period)
        result = walk_field(walk, shape[walk->fields % period], input, err);
    return result;
}
