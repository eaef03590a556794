/* Copies the lines of a stream that hold one of some texts to a file that other ranks share. */
#ifndef RANKUP_WATCHER_LINE_FILTER_H
#define RANKUP_WATCHER_LINE_FILTER_H

#include "util/strlist.h"
#include "util/text.h"

struct line_filter {
    const struct strlist *texts; /* NULL if nothing is copied */
    const char *prefix;
    int fd; /* opened to append */
    struct text line;
};

/* A count of 0 ends the stream. -1 with errno. */
int line_filter_add(struct line_filter *filter, const char *bytes, size_t count);

#endif
