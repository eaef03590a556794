/*
 * TCPStore's requests: an opcode byte, then fields in host byte order. A key or a value is a 64-bit
 * length and its bytes. Nothing frames a request, so its end is found by walking the fields.
 */
#ifndef RANKUP_STORE_REQUEST_H
#define RANKUP_STORE_REQUEST_H

#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

enum opcode {
    OP_VALIDATE,
    OP_SET,
    OP_COMPARE_SET,
    OP_GET,
    OP_ADD,
    OP_CHECK,
    OP_WAIT,
    OP_NUM_KEYS,
    OP_DELETE_KEY,
    OP_APPEND,
    OP_MULTI_GET,
    OP_MULTI_SET,
    OP_CANCEL_WAIT,
    OP_PING,
    OP_QUEUE_PUSH,
    OP_QUEUE_POP,
    OP_QUEUE_LEN,
    OP_LIST_KEYS,
    OP_BARRIER,
    OPCODES,
};

enum { VALIDATE_MAGIC = 0x3C85F7CE };
/* PyTorch's own limits. */
enum { STORE_KEY_MAX = 8 << 10, STORE_VALUE_MAX = 8 << 20, STORE_KEYS_MAX = 128 << 10 };

struct bytes {
    const char *data;
    size_t length;
};

/* How far one request has been walked, so that no byte is walked twice. Starts as {0}. */
struct walk {
    size_t length;
    size_t fields;
};

/*
 * input starts with a known opcode. Gives 1 if the whole request is there, in walk->length bytes, 0
 * if more must come, and -1 if it breaks a limit.
 */
int request_walk(struct walk *walk, struct bytes input, struct error *err);

/* Each takes the next field off the front of a whole request. */
struct bytes request_take_fixed(struct bytes *request, size_t length);
uint64_t request_take_number(struct bytes *request);
struct bytes request_take_string(struct bytes *request);

#endif
