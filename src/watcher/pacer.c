#include "watcher/pacer.h"

#include <signal.h>

enum {
    SLICE = SECOND / 50,
    /* Of a CPU that stays contested, the child gets one part in this many. */
    FACTOR_MAX = 100,
    PAUSE_MAX = 10 * SECOND,
    /* The watcher's own look makes the child wait a little. */
    HARMLESS_PARTS = 10,
    NANOSECONDS = 1000000,
};

void pacer_begin(struct pacer *pacer, pid_t pid)
{
    if (!pacer->pid)
        *pacer =
            (struct pacer){pid, .look_at = clock_now() + SLICE, .seen = process_cpu_times(pid)};
}

/*
 * Under fair scheduling, others have waited for the child about as long as it has for them. The
 * pauses start short, since a wait may be by chance, or for another standby.
 */
static int64_t choose_pause(struct pacer *pacer, struct cpu_times now)
{
    int64_t ran = now.ran - pacer->seen.ran, waited = now.waited - pacer->seen.waited;
    bool is_contested = waited * HARMLESS_PARTS > ran;

    if (ran)
        pacer->factor =
            is_contested ? (int)earlier(4 * pacer->factor + 1, FACTOR_MAX) : pacer->factor / 2;
    return is_contested ? earlier(pacer->factor * earlier(ran, waited) / NANOSECONDS, PAUSE_MAX)
                        : 0;
}

void pacer_advance(struct pacer *pacer)
{
    if (clock_now() < pacer_next_step(pacer))
        return;
    const struct cpu_times now = process_cpu_times(pacer->pid);
    int64_t pause = pacer->is_stopped ? 0 : choose_pause(pacer, now);
    if (pause || pacer->is_stopped)
        (void)kill(pacer->pid, pause ? SIGSTOP : SIGCONT);
    pacer->is_stopped = pause > 0;
    pacer->look_at = clock_now() + (pause ? pause : SLICE);
    pacer->seen = now;
}

int64_t pacer_next_step(const struct pacer *pacer)
{
    return pacer->pid ? pacer->look_at : NEVER;
}

void pacer_end(struct pacer *pacer)
{
    if (pacer->is_stopped)
        (void)kill(pacer->pid, SIGCONT);
    *pacer = (struct pacer){0};
}
