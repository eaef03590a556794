/* Work that may block for good, done in a forked child so that it can be given up. */
#ifndef RANKUP_PROC_TASK_H
#define RANKUP_PROC_TASK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "util/text.h"

struct task {
    pid_t pid;
    int fd; /* readable when task_read has work; -1 once the output is whole */
    struct text output;
};

#define TASK_NONE ((struct task){.fd = -1})

/*
 * Cancels what the task was, and calls run in a child that dies with the calling thread. Its files
 * are the standard three and output_fd. run gives the exit status.
 */
int task_start(struct task *task, int (*run)(void *argument, int output_fd), void *argument,
               struct error *err);
/* Never waits. Gives whether the output is whole: the child has closed it, or written 1 MiB. */
bool task_read(struct task *task);
/* The same, but waits. */
bool task_await(struct task *task, int64_t deadline);
/* Once the output is whole, for a child that ends with it: gives its wait status, or -1. */
int task_finish(struct task *task);
/* Kills the child without waiting for it, and frees the output. */
void task_cancel(struct task *task);

#endif
