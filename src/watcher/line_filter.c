#include "watcher/line_filter.h"

#include <string.h>

#include "util/file.h"

/* A longer line is taken as several. */
enum { LINE_LENGTH_MAX = 1 << 20 };

static int end_line(struct line_filter *filter)
{
    struct text *line = &filter->line, copy = {0};
    bool matches = false;

    for (size_t i = 0; i < filter->texts->count && line->length; i++)
        matches |= memmem(line->data, line->length, filter->texts->items[i],
                          strlen(filter->texts->items[i])) != NULL;
    if (matches) {
        text_add(&copy, "%s", filter->prefix);
        text_add_bytes(&copy, line->data, line->length);
    }
    int result = fd_write_all(filter->fd, text_view(&copy), copy.length);
    text_free(&copy);
    text_free(line);
    return result;
}

int line_filter_add(struct line_filter *filter, const char *bytes, size_t count)
{
    if (!filter->texts)
        return 0;
    if (count == 0)
        return end_line(filter);
    for (const char *end = bytes + count; bytes < end;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        const char *next = newline ? newline + 1 : end;
        text_add_bytes(&filter->line, bytes, (size_t)(next - bytes));
        if ((newline || filter->line.length >= LINE_LENGTH_MAX) && end_line(filter) < 0)
            return -1;
        bytes = next;
    }
    return 0;
}
