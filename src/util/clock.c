#include "util/clock.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

enum { SLICE = SUSPENSION_MIN / 2 };

static atomic_int waiters; /* threads that read the clock once a slice */
static _Atomic int64_t suspended, last_reading;

static void forget_waiters(void)
{
    waiters = 0;
}

/* A child has none of its parent's other threads. If this fails, its deadlines only come later. */
__attribute__((constructor)) static void prepare_for_forks(void)
{
    (void)pthread_atfork(NULL, NULL, forget_waiters);
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec now = {0};

    (void)clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * SECOND + now.tv_nsec / 1000000;
}

int64_t clock_now(void)
{
    for (;;) {
        int64_t left_out = suspended, last = last_reading;
        int64_t now = read_clock(CLOCK_MONOTONIC) - left_out;
        if (waiters > 0 && now - last > SUSPENSION_MIN) {
            (void)atomic_compare_exchange_strong(&suspended, &left_out, left_out + now - last);
        } else if (left_out == suspended) {
            last_reading = now;
            return now;
        }
    }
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
    int64_t now = clock_now(), slice = deadline == NEVER ? HOUR : SLICE;
    int ready, cause;

    waiters += deadline != NEVER;
    do {
        ready = poll(fds, (nfds_t)count, (int)earlier(later(deadline - now, 0), slice));
        cause = ready < 0 ? errno : 0;
        now = clock_now();
    } while (cause == EINTR || (ready == 0 && now < deadline));
    waiters -= deadline != NEVER;
    return cause ? fail(err, "poll failed: %s", strerror(cause)) : ready;
}

int poll_one(int fd, short events, int64_t deadline, struct error *err)
{
    struct pollfd entry = {.fd = fd, .events = events};

    return poll_until(&entry, 1, deadline, err);
}
