/*
 * Keeps a child from the CPU time that others want, by stopping it for a while whenever it has had
 * to wait for a CPU. A low priority would not do: without privileges it cannot be raised again.
 */
#ifndef RANKUP_WATCHER_PACER_H
#define RANKUP_WATCHER_PACER_H

#include "proc/process.h"
#include "util/clock.h"

/* Starts as {0}. */
struct pacer {
    pid_t pid; /* 0 while nothing is paced */
    bool is_stopped;
    int64_t look_at, resume_at;
    int64_t idle, idle_read_at; /* during a pause: the idle time of the CPUs so far */
    struct cpu_times seen;
    int factor; /* how many times as long as its last wait it is stopped for */
};

void pacer_begin(struct pacer *pacer, pid_t pid);
/* Takes the step that is due, if any. */
void pacer_advance(struct pacer *pacer);
int64_t pacer_next_step(const struct pacer *pacer);
/* Lets the child run freely. Call it before the child is reaped. */
void pacer_end(struct pacer *pacer);

#endif
