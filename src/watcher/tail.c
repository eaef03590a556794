#include "watcher/tail.h"

#include <string.h>

#include "util/text.h"

enum { LINES_SHOWN = 20, LINE_SHOWN_MAX = 800, LINE_READ_MAX = 4096 };
/* copy_printable cuts the end off a text that comes this close to filling its buffer. */
enum { COPY_ROOM = 16 };

void tail_clear(struct tail *tail)
{
    memset(tail, 0, offsetof(struct tail, marks));
}

static void mark_write(struct tail *tail, int64_t now)
{
    if (tail->mark_count && now - tail->marks[tail->mark_count - 1].time < SECOND)
        return;
    if (tail->mark_count == TAIL_MARKS)
        memmove(tail->marks, tail->marks + 1, --tail->mark_count * sizeof(*tail->marks));
    tail->marks[tail->mark_count++] = (struct tail_mark){tail->total, now};
}

void tail_add(struct tail *tail, const char *bytes, size_t count, int64_t now)
{
    const size_t header = strlen(TRACEBACK_HEADER);
    size_t taken = count < TAIL_BYTES / 2 ? count : TAIL_BYTES / 2;
    size_t kept = taken < count ? 0 : tail->length;

    /* Halving moves each byte once, however small the writes are. */
    if (kept + taken > TAIL_BYTES) {
        memmove(tail->bytes, tail->bytes + kept - TAIL_BYTES / 2, TAIL_BYTES / 2);
        kept = TAIL_BYTES / 2;
    }
    memcpy(tail->bytes + kept, bytes + count - taken, taken);
    mark_write(tail, now);
    tail->total += count;
    tail->length = kept + taken;
    tail->written_at = now;
    size_t overlap = kept < header ? kept : header - 1;
    if (taken < count && !tail->is_bulk
            ? memmem(bytes, count, TRACEBACK_HEADER, header)
            : memmem(tail->bytes + kept - overlap, overlap + taken, TRACEBACK_HEADER, header))
        tail->traceback_at = now;
}

const char *tail_since(const struct tail *tail, int64_t time)
{
    const uint64_t dropped = tail->total - tail->length;
    uint64_t offset = tail->total;

    for (size_t i = tail->mark_count; i-- > 0 && tail->marks[i].time + SECOND > time;)
        offset = tail->marks[i].offset;
    return tail->bytes + (offset > dropped ? offset - dropped : 0);
}

int64_t tail_time_of(const struct tail *tail, const char *byte)
{
    const uint64_t offset = tail->total - tail->length + (uint64_t)(byte - tail->bytes);

    for (size_t i = tail->mark_count; i-- > 0;) {
        if (tail->marks[i].offset <= offset)
            return tail->marks[i].time;
    }
    return 0;
}

/* Keeps what follows the last carriage return, and drops colours. */
static void show_line(const char *from, const char *end, char *out, size_t size)
{
    char plain[LINE_READ_MAX];
    size_t length = 0;

    while (end > from && end[-1] == '\r')
        end--;
    const char *at = end;
    while (at > from && at[-1] != '\r')
        at--;
    for (from = at; from < end && length < sizeof(plain) - 1; from++) {
        if (*from == '\033' && from + 1 < end && from[1] == '[') {
            for (from += 2; from < end && *from < '@' && *from >= ' ';)
                from++;
        } else {
            plain[length++] = (char)(*from == '\t' || *from == '\0' ? ' ' : *from);
        }
    }
    plain[length] = '\0';
    copy_printable(out, size, plain);
}

bool tail_take_line(const char *from, const char **end, char *line, size_t size)
{
    for (*line = '\0'; !*line && *end > from;) {
        const char *stop = *end - ((*end)[-1] == '\n');
        const char *newline = memrchr(from, '\n', (size_t)(stop - from));
        *end = newline ? newline + 1 : from;
        show_line(*end, stop, line, size);
    }
    return *line != '\0';
}

void tail_show(const struct tail *tail, const char *part, char text[TAIL_TEXT_MAX])
{
    const char *end = tail->bytes + tail->length;
    char *start = text + TAIL_TEXT_MAX - 1;
    char line[LINE_SHOWN_MAX];

    /* From the last line backwards, so that the end is what fits. */
    *start = '\0';
    for (int lines = 0;
         lines < LINES_SHOWN && tail_take_line(tail->bytes, &end, line, sizeof(line));) {
        size_t length = strlen(line);
        if (!strstr(line, part))
            continue;
        if (length + 1 + COPY_ROOM > (size_t)(start - text))
            break;
        if (lines++)
            *--start = '\n';
        start -= length;
        for (size_t i = 0; i < length; i++)
            start[i] = line[i];
    }
    memmove(text, start, strlen(start) + 1);
}
