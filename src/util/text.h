/* Building strings. */
#ifndef RANKUP_UTIL_TEXT_H
#define RANKUP_UTIL_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

/* A growing string that starts as {0}. In the programs it cannot fail: see memory.h. */
struct text {
    char *data;
    size_t length;
    size_t capacity;
    bool failed; /* only in librankup and the plugin: an allocation has failed */
};

void text_add_bytes(struct text *text, const char *bytes, size_t count);
void text_add(struct text *text, const char *format, ...) PRINTF_LIKE(2);
/* Adds each word after a space, quoted so that a reader can paste the line into a shell. */
void text_add_words(struct text *text, char *const *words);
/* Adds ascending numbers as a Linux list: "0-3,8". */
void text_add_ranges(struct text *text, const int *numbers, int count);
/* With commas between the thousands: "1,204". */
void text_add_count(struct text *text, int64_t count);
/* For messages; never NULL. */
const char *text_view(const struct text *text);
/* Hands the string to the caller and empties the text. NULL if it has failed. */
char *text_take(struct text *text);
void text_free(struct text *text);

/* snprintf that tells whether all of it fitted. */
bool format_into(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3);
/* out needs 2 * count + 1 bytes. */
void hex_encode(char *out, const void *bytes, size_t count);
/* The caller frees the string. */
char *hex_decode_string(const char *hex, struct error *err);

/* FNV-1a. It is the same in all releases, whose sockets it names. */
uint64_t hash_string(const char *string);
bool starts_with(const char *string, const char *prefix);
bool ends_with(const char *string, const char *suffix);
const char *base_name(const char *path);
const char *plural(long count);

#endif
