/* Small files and file descriptors. */
#ifndef RANKUP_UTIL_FILE_H
#define RANKUP_UTIL_FILE_H

#include <stddef.h>

#include "util/error.h"
#include "util/text.h"

/* Adds the whole file to contents; fails, with errno set, if it has more than limit bytes. */
int file_read(const char *path, size_t limit, struct text *contents, struct error *err);
/* Makes or replaces it, in place. */
int file_write(const char *path, const char *contents, struct error *err);
/* Makes the folders that lead to path's last slash. */
int make_parents(const char *path, struct error *err);
/* Removes what it can of a folder and its contents. Links are not followed. */
void remove_tree(const char *path);
/* Raises the soft limit on open files to the hard one, and fails if that is below needed. */
int fd_raise_limit(long needed, struct error *err);
/* Closes *fd unless it is negative, and sets it to -1. */
void fd_close(int *fd);
/* Calls visit for each open descriptor. Async-signal-safe; -1 with errno if /proc is missing. */
int fd_for_each(void (*visit)(int fd, void *context), void *context);

/* Closes all but these and the standard three. Async-signal-safe; -1 with errno. */
int fd_close_others(const int *kept, size_t count);
/* Writes all of it, waiting as long as a blocking write would. -1 with errno. */
int fd_write_all(int fd, const char *bytes, size_t count);

/* An epoll set that watches for input. */
int events_open(struct error *err);
int events_add(int events, int fd, void *context, struct error *err);
/* Closing is not enough while a forked child still has its copy. */
void events_remove(int events, int fd);

/* A flag that one thread raises and another polls for. */
int flag_open(struct error *err);
void flag_raise(int flag);
void flag_lower(int flag);

#endif
