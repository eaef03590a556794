#include "util/error.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* The length of the printable UTF-8 character at bytes, or 0 if there is none. */
static size_t printable_length(const unsigned char *bytes)
{
    static const unsigned lowest[] = {0, 0, 0xa0, 0x800, 0x10000};

    if (bytes[0] < 0x80)
        return bytes[0] == '\n' || (bytes[0] >= ' ' && bytes[0] != 0x7f);
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    unsigned code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= lowest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

void copy_printable(char *out, size_t size, const char *raw)
{
    size_t used = 0;

    while (*raw && used + sizeof("\\xNN...") <= size) {
        size_t length = printable_length((const unsigned char *)raw);
        if (length) {
            memcpy(out + used, raw, length);
            used += length;
            raw += length;
        } else {
            used += (size_t)snprintf(out + used, size - used, "\\x%02x", (unsigned char)*raw++);
        }
    }
    (void)snprintf(out + used, size - used, "%s", *raw ? "..." : "");
}

void error_set(struct error *err, int status, const char *format, ...)
{
    char raw[ERROR_TEXT_MAX] = "";
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    copy_printable(err->text, sizeof(err->text), raw);
    err->status = status;
}

void error_no_memory(struct error *err)
{
    error_set(err, STATUS_FAILED, "out of memory; ask for more with --mem");
}
