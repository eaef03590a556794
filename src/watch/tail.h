/* The end of what a rank has written to stderr, and what it tells of a failure. Pure. */
#ifndef RANKUP_WATCH_TAIL_H
#define RANKUP_WATCH_TAIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "watch/protocol.h"

/* A C++ error puts many frames after its message. */
enum { TAIL_BYTES = 32768 };

/* Starts as {0}. */
struct tail {
    char bytes[TAIL_BYTES];
    size_t length;
    int64_t written_at;
    bool is_record;       /* it comes from an error file, which is fresh at any age */
    int64_t traceback_at; /* when the last Python traceback began; 0 for never */
};

struct symptom {
    bool raised;      /* there is a fresh traceback */
    enum blame blame; /* BLAME_OWN, BLAME_SOME_SOCKET or BLAME_PEER */
    int64_t onset;
};

void tail_add(struct tail *tail, const char *bytes, size_t count, int64_t now);
struct symptom tail_read_symptom(const struct tail *tail, int64_t now);
/* The last lines as a terminal would show them, in printable UTF-8, without a last newline. */
void tail_show(const struct tail *tail, char text[TAIL_TEXT_MAX]);

#endif
