/* Small files and file descriptors. */
#ifndef RANKUP_UTIL_FILE_H
#define RANKUP_UTIL_FILE_H

#include <stddef.h>

#include "util/error.h"
#include "util/text.h"

/* Adds the whole file to contents; fails, with errno set, if it has more than limit bytes. */
int file_read(const char *path, size_t limit, struct text *contents, struct error *err);
/* Removes what it can of a folder and its contents. Links are not followed. */
void remove_tree(const char *path);
/* Closes *fd unless it is negative, and sets it to -1. */
void fd_close(int *fd);
/* Calls visit for each open descriptor. Async-signal-safe; -1 with errno if /proc is missing. */
int fd_for_each(void (*visit)(int fd, void *context), void *context);

/* A flag that one thread raises and another polls for. */
int flag_open(struct error *err);
void flag_raise(int flag);
void flag_lower(int flag);

#endif
