#include "watcher/tagger.h"

#include <stdbool.h>
#include <string.h>

static const char *find_or_end(const char *from, const char *end, char byte)
{
    const char *found = memchr(from, byte, (size_t)(end - from));

    return found ? found : end;
}

size_t tagger_run(struct tagger *tagger, const char **input, const char *end, char *out,
                  size_t room)
{
    const char *at = *input;
    const char *next_return = find_or_end(at, end, '\r');
    size_t used = 0;

    while (at < end) {
        if (next_return < at)
            next_return = find_or_end(at, end, '\r');
        const char *stop = find_or_end(at, next_return, '\n');
        size_t length = (size_t)(stop - at) + (stop < end);
        /* A return is no text, and neither is the second half of CRLF. */
        bool bare = *at == '\r' || (*at == '\n' && tagger->place == AFTER_RETURN);
        size_t tag_length = tagger->place == WITHIN_LINE || bare ? 0 : tagger->tag_length;
        if (used + tag_length + length > room && used)
            break;
        length = tag_length + length > room ? room - tag_length : length;
        memcpy(out + used, tagger->tag, tag_length);
        memcpy(out + used + tag_length, at, length);
        used += tag_length + length;
        at += length;
        tagger->place = at[-1] == '\n' ? AT_NEW_LINE : at[-1] == '\r' ? AFTER_RETURN : WITHIN_LINE;
    }
    *input = at;
    return used;
}
