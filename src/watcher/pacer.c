#include "watcher/pacer.h"

#include <signal.h>

enum {
    SLICE = SECOND / 50,
    /* Of the time for which a CPU is contested, the child gets one part in this many. */
    SHARE = 100,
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

/* Under fair scheduling, others have waited for the child about as long as it has for them. */
static int64_t choose_pause(struct cpu_times before, struct cpu_times now)
{
    int64_t ran = now.ran - before.ran, waited = now.waited - before.waited;

    if (waited * HARMLESS_PARTS < ran)
        return 0;
    return earlier(SHARE * earlier(ran, waited) / NANOSECONDS, PAUSE_MAX);
}

void pacer_advance(struct pacer *pacer)
{
    if (clock_now() < pacer_next_step(pacer))
        return;
    const struct cpu_times now = process_cpu_times(pacer->pid);
    int64_t pause = pacer->is_stopped ? 0 : choose_pause(pacer->seen, now);
    if (pause || pacer->is_stopped)
        (void)kill(pacer->pid, pause ? SIGSTOP : SIGCONT);
    *pacer = (struct pacer){pacer->pid, pause > 0, clock_now() + (pause ? pause : SLICE), now};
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
