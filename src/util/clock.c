#include "util/clock.h"

#include <errno.h>
#include <string.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now = {0};

    (void)clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * SECOND + now.tv_nsec / 1000000;
}

int64_t clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

void sleep_until(int64_t deadline)
{
    struct error ignored;

    (void)poll_until(NULL, 0, deadline, &ignored);
}

int poll_until(struct pollfd *fds, int count, int64_t deadline, struct error *err)
{
    for (;;) {
        int64_t left = later(deadline - clock_now(), 0);
        int ready = poll(fds, (nfds_t)count, (int)earlier(left, HOUR));
        if (ready < 0 && errno != EINTR)
            return fail(err, "poll failed: %s", strerror(errno));
        if (ready > 0 || (ready == 0 && left <= HOUR))
            return ready;
    }
}

int poll_one(int fd, short events, int64_t deadline, struct error *err)
{
    struct pollfd entry = {.fd = fd, .events = events};

    return poll_until(&entry, 1, deadline, err);
}
