#include "keeper/job_clock.h"

#include "util/clock.h"

enum { TICK = SECOND / 4, ASK_INTERVAL_MAX = 10 * SECOND };

int64_t job_clock_read(struct job_clock *clock, int64_t now)
{
    int64_t elapsed = now - clock->read_at;

    if (clock->is_paused || (clock->is_ticking && elapsed > SUSPENSION_MIN))
        clock->suspended += elapsed;
    clock->read_at = now;
    return now - clock->suspended;
}

int64_t job_clock_next_tick(struct job_clock *clock, int64_t deadline, int64_t now)
{
    clock->is_ticking = deadline != NEVER || clock->is_paused;
    if (!clock->is_ticking)
        return NEVER;
    int64_t tick = now - now % TICK + TICK;
    return clock->is_paused ? tick : earlier(deadline + clock->suspended, tick);
}

bool job_clock_tick(struct job_clock *clock, bool are_stopped, int64_t now)
{
    (void)job_clock_read(clock, now);
    if (!are_stopped) {
        clock->is_paused = false;
        clock->ask_at = clock->ask_interval = 0;
    }
    if (!are_stopped || clock->is_paused || now < clock->ask_at)
        return false;
    /* Ever more seldom, since the questions pile up at watchers that are stopped. */
    clock->ask_at = now + clock->ask_interval;
    clock->ask_interval = earlier(2 * clock->ask_interval + TICK, ASK_INTERVAL_MAX);
    return clock->is_paused = true;
}

void job_clock_hear(struct job_clock *clock, int64_t now)
{
    (void)job_clock_read(clock, now);
    clock->is_paused = false;
}
