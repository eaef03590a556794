/* Puts a prefix before each line of a stream, and again after each carriage return. Pure. */
#ifndef RANKUP_WATCHER_TAGGER_H
#define RANKUP_WATCHER_TAGGER_H

#include <stddef.h>

enum { TAG_MAX = 320 };

struct tagger {
    char tag[TAG_MAX];
    size_t tag_length;
    enum { AT_NEW_LINE, AFTER_RETURN, WITHIN_LINE } place;
};

/*
 * Tags as much of *input as fits in out, which has room for more than a tag, and moves *input on.
 * It stops at the end of a line where it can. Gives the number of bytes in out.
 */
size_t tagger_run(struct tagger *tagger, const char **input, const char *end, char *out,
                  size_t room);

#endif
