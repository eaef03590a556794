#include "util/say.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "util/text.h"

static char speaker[320];

void say_as(const char *host, long rank)
{
    if (rank < 0)
        (void)format_into(speaker, sizeof(speaker), "%s: ", host);
    else
        (void)format_into(speaker, sizeof(speaker), "%s rank %ld: ", host, rank);
}

void say(const char *format, ...)
{
    char raw[ERROR_TEXT_MAX] = "";
    char printable[ERROR_TEXT_MAX];
    struct text lines = {0};
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    copy_printable(printable, sizeof(printable), raw);
    for (const char *line = printable, *end; line; line = *end ? end + 1 : NULL) {
        end = strchrnul(line, '\n');
        text_add(&lines, "rankup: %s%.*s\n", line == printable ? speaker : "", (int)(end - line),
                 line);
    }
    /* If stderr fails, there is nowhere left to say so. */
    if (lines.failed)
        (void)fprintf(stderr, "rankup: %s%s\n", speaker, printable);
    else
        (void)fputs(text_view(&lines), stderr);
    text_free(&lines);
}
