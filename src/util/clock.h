/* Time and bounded waits. Deadlines are milliseconds on this process's clock. */
#ifndef RANKUP_UTIL_CLOCK_H
#define RANKUP_UTIL_CLOCK_H

#include <poll.h>
#include <stdint.h>

#include "util/error.h"

enum { SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE };

/* For a wait that lasts as long as the job does. */
#define NEVER INT64_MAX

/* A wait that overruns its slice so far shows that the process was stopped or frozen. */
enum { SUSPENSION_MIN = SECOND };

/* It leaves out the time for which the process was suspended in a wait that has a deadline. */
int64_t clock_now(void);
/* Milliseconds since 1970, for people to read. It can jump. */
int64_t clock_wall(void);
int64_t earlier(int64_t a, int64_t b);
int64_t later(int64_t a, int64_t b);
void sleep_until(int64_t deadline);
/* The number of ready entries, 0 at the deadline, or -1. */
int poll_until(struct pollfd *fds, int count, int64_t deadline, struct error *err);
int poll_one(int fd, short events, int64_t deadline, struct error *err);

#endif
