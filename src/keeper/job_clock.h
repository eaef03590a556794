/*
 * The controller's clock, which stands still while the job is suspended. Slurm may stop the keeper
 * with the job, which shows as a tick that comes late, or only the watchers. Pure.
 */
#ifndef RANKUP_KEEPER_JOB_CLOCK_H
#define RANKUP_KEEPER_JOB_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

/* Starts as {0}. Each `now` is of clock_now. */
struct job_clock {
    int64_t suspended; /* in all */
    int64_t read_at;
    bool is_ticking, is_paused;
    int64_t ask_at, ask_interval;
};

int64_t job_clock_read(struct job_clock *clock, int64_t now);
/* When to tick next, for a deadline on the job's clock. Either may be NEVER. */
int64_t job_clock_next_tick(struct job_clock *clock, int64_t deadline, int64_t now);
/*
 * At each tick, with whether this node's watchers are all stopped. Gives true if the other ranks
 * should be asked for a sign of life: one stopped node is a fault, and no suspension.
 */
bool job_clock_tick(struct job_clock *clock, bool are_stopped, int64_t now);
/* When any rank has been heard from. */
void job_clock_hear(struct job_clock *clock, int64_t now);

#endif
