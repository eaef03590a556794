/* The part of log.h that allocates nothing, so that a lack of memory can be reported. */
#ifndef RANKUP_UTIL_LOG_BASE_H
#define RANKUP_UTIL_LOG_BASE_H

#include <stdatomic.h>

enum { LOG_PREFIX_MAX = 320 };

/* These two are for log.c: "HOST rank N: ", and the real stderr while another is in its place. */
extern char log_prefix[LOG_PREFIX_MAX];
extern atomic_int log_fd;

/* Sets the HOST and N. Call it before any thread exists. A negative rank is left out. */
void log_as(const char *host, long rank);
/* For a process that logs for more than its rank. */
void log_as_host(void);
/* The last resort: straight to stderr, past any sink. */
void log_without_memory(const char *printable);

#endif
