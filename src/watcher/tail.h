/* The end of what a rank has written to one stream, and when. Pure. */
#ifndef RANKUP_WATCHER_TAIL_H
#define RANKUP_WATCHER_TAIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/watch.h"

#define TRACEBACK_HEADER "Traceback (most recent call last):"

/* A C++ error puts many frames after its message. */
enum { TAIL_BYTES = 32768, TAIL_MARKS = 64 };

enum { OUTPUT_STDOUT, OUTPUT_STDERR, OUTPUT_STREAMS };

/* Starts as {0}. */
struct tail {
    size_t length;
    int64_t written_at;
    bool is_record;       /* it comes from an error file, which is fresh at any age */
    bool is_bulk;         /* a traceback is not looked for in what a large write loses at once */
    int64_t traceback_at; /* when the last Python traceback began; 0 for never */
    uint64_t total;       /* of all bytes that were ever added */
    size_t mark_count;
    /* The first write of each of the last seconds that had one. */
    struct tail_mark {
        uint64_t offset;
        int64_t time;
    } marks[TAIL_MARKS];
    char bytes[TAIL_BYTES];
};

/* Unlike an assignment, it touches no memory that is not in use. */
void tail_clear(struct tail *tail);
void tail_add(struct tail *tail, const char *bytes, size_t count, int64_t now);
/* Where the bytes begin that were written since then, to within a second. */
const char *tail_since(const struct tail *tail, int64_t time);
/* When a byte was written, to within a second; 0 if that is forgotten. */
int64_t tail_time_of(const struct tail *tail, const char *byte);
/*
 * Copies the last line before *end as a terminal would show it, in printable UTF-8, and moves *end
 * to its start. Passes over empty lines. Gives false if there is none after from.
 */
bool tail_take_line(const char *from, const char **end, char *line, size_t size);
/* The last lines that hold part, which may be "", without a last newline. */
void tail_show(const struct tail *tail, const char *part, char text[TAIL_TEXT_MAX]);

#endif
