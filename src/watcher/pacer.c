#include "watcher/pacer.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/file.h"

enum {
    SLICE = SECOND / 50,
    /* Of a CPU that stays contested, the child gets one part in this many. */
    FACTOR_MAX = 100,
    PAUSE_MAX = 10 * SECOND,
    /* The watcher's own look makes the child wait a little. */
    HARMLESS_PARTS = 10,
    NANOSECONDS = 1000000,
    /* A pause ends early if most of a CPU has been idle for this long. */
    IDLE_LOOK = 2 * SECOND / 25,
    IDLE_PERCENT = 70,
    STAT_MAX = 16 << 20,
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

/* Of the CPUs that this process may use, in all. 0 if it is not known. */
static int64_t read_idle_time(void)
{
    struct text table = {0};
    struct error unknown;
    cpu_set_t own;
    int64_t ticks = 0;

    if (sched_getaffinity(0, sizeof(own), &own) < 0)
        return 0;
    (void)file_read("/proc/stat", STAT_MAX, &table, &unknown);
    for (char *at = table.data; at && (at = strstr(at, "\ncpu"));) {
        long cpu = strtol(at + strlen("\ncpu"), &at, 10);
        /* User, nice, system, idle, and waiting for I/O. */
        for (int column = 0; column < 5; column++) {
            int64_t number = strtoll(at, &at, 10);
            ticks += column >= 3 && CPU_ISSET((size_t)cpu, &own) ? number : 0;
        }
    }
    text_free(&table);
    return ticks * SECOND / later(sysconf(_SC_CLK_TCK), 1);
}

/* Gives whether a CPU has been free since the last call. */
static bool look_for_idle_cpu(struct pacer *pacer)
{
    int64_t idle = read_idle_time(), now = clock_now();
    bool is_free =
        100 * (idle - pacer->idle) > IDLE_PERCENT * later(now - pacer->idle_read_at, IDLE_LOOK);

    pacer->idle = idle;
    pacer->idle_read_at = now;
    return is_free;
}

void pacer_advance(struct pacer *pacer)
{
    if (clock_now() < pacer_next_step(pacer))
        return;
    const struct cpu_times now = process_cpu_times(pacer->pid);
    if (!pacer->is_stopped)
        pacer->resume_at = clock_now() + choose_pause(pacer, now);
    if (clock_now() < pacer->resume_at && look_for_idle_cpu(pacer) && pacer->is_stopped) {
        pacer->resume_at = 0;
        pacer->factor = 0;
    }
    bool must_stop = clock_now() < pacer->resume_at;
    if (must_stop != pacer->is_stopped)
        (void)kill(pacer->pid, must_stop ? SIGSTOP : SIGCONT);
    pacer->is_stopped = must_stop;
    pacer->look_at =
        must_stop ? earlier(pacer->resume_at, clock_now() + IDLE_LOOK) : clock_now() + SLICE;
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
