#include "util/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/memory.h"

static const char hex_digits[] = "0123456789abcdef";

void text_add_bytes(struct text *text, const char *bytes, size_t count)
{
    if (text->failed)
        return;
    if (!text->data || text->length + count >= text->capacity) {
        size_t capacity = 2 * (text->length + count) + 64;
        char *data = realloc(text->data, capacity);
        if (!data) {
            out_of_memory();
            text->failed = true;
            return;
        }
        text->data = data;
        text->capacity = capacity;
    }
    memcpy(text->data + text->length, bytes, count);
    text->length += count;
    text->data[text->length] = '\0';
}

void text_add(struct text *text, const char *format, ...)
{
    char *piece = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&piece, format, arguments);
    va_end(arguments);
    if (length < 0) {
        out_of_memory();
        text->failed = true;
        return;
    }
    text_add_bytes(text, piece, (size_t)length);
    free(piece);
}

void text_add_words(struct text *text, char *const *words)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";

    for (; *words; words++) {
        const char *word = *words;
        if (word[0] && !word[strspn(word, plain)]) {
            text_add(text, " %s", word);
            continue;
        }
        text_add(text, " '");
        for (; *word; word++) {
            if (*word == '\'')
                text_add(text, "'\\''");
            else
                text_add_bytes(text, word, 1);
        }
        text_add(text, "'");
    }
}

void text_add_ranges(struct text *text, const int *numbers, int count)
{
    for (int first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && numbers[last + 1] == numbers[last] + 1)
            last++;
        text_add(text, "%s%d", first ? "," : "", numbers[first]);
        if (last > first)
            text_add(text, "-%d", numbers[last]);
    }
}

void text_add_count(struct text *text, int64_t count)
{
    int64_t scale = 1;

    while (count / scale >= 1000)
        scale *= 1000;
    text_add(text, "%lld", (long long)(count / scale));
    while ((scale /= 1000) > 0)
        text_add(text, ",%03d", (int)(count / scale % 1000));
}

const char *text_view(const struct text *text)
{
    if (text->failed)
        return "(out of memory)";
    return text->data ? text->data : "";
}

char *text_take(struct text *text)
{
    char *string = NULL;

    text_add_bytes(text, "", 0);
    if (!text->failed) {
        string = text->data;
        text->data = NULL;
    }
    text_free(text);
    return string;
}

void text_free(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}

bool format_into(char *out, size_t size, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(out, size, format, arguments);
    va_end(arguments);
    return length >= 0 && (size_t)length < size;
}

void hex_encode(char *out, const void *bytes, size_t count)
{
    const unsigned char *byte = bytes;

    for (size_t i = 0; i < count; i++) {
        *out++ = hex_digits[byte[i] >> 4];
        *out++ = hex_digits[byte[i] & 0xf];
    }
    *out = '\0';
}

char *hex_decode_string(const char *hex, struct error *err)
{
    size_t digits = hex ? strspn(hex, hex_digits) : 0;

    if (!hex || hex[digits] || digits % 2) {
        error_set(err, STATUS_FAILED, "a message holds a string that is not hex");
        return NULL;
    }
    char *string = allocated(calloc(digits / 2 + 1, 1), err);
    for (size_t i = 0; string && i < digits; i++)
        string[i / 2] = (char)(string[i / 2] * 16L + (strchr(hex_digits, hex[i]) - hex_digits));
    return string;
}

uint64_t hash_string(const char *string)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);

    for (; *string; string++)
        hash = (hash ^ (unsigned char)*string) * UINT64_C(0x100000001b3);
    return hash;
}

bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *string, const char *suffix)
{
    size_t length = strlen(string);

    return length >= strlen(suffix) && strcmp(string + length - strlen(suffix), suffix) == 0;
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

const char *plural(long count)
{
    return count == 1 ? "" : "s";
}
