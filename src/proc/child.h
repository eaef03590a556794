/* The engine of one attempt, as its watcher's child, with all that it starts. */
#ifndef RANKUP_PROC_CHILD_H
#define RANKUP_PROC_CHILD_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "proc/inherited.h"
#include "proc/process.h"
#include "util/error.h"
#include "util/text.h"

struct program {
    const char *path;
    char *const *argv;
    char *const *env;
};

/*
 * Starts a program that dies with the calling thread. fds replaces stdin, stdout and stderr where
 * it is not -1. Gives its pid, or -1 if it cannot be executed.
 */
pid_t child_start(const struct program *program, const int fds[3],
                  const struct inherited *inherited, struct error *err);
/* Sets the error for a failed execve. */
int child_explain_exec(const char *path, int cause, struct error *err);
/* For a child that has been killed. One in disk sleep may outlast the deadline. */
void child_reap(pid_t child, int64_t deadline);
/* 128 + n for signal n. */
int child_exit_code(int wait_status);
/* Adds "exited with status 3" or "was killed by signal 9 (SIGKILL)". */
void child_describe_end(int wait_status, struct text *text);
/* Adds "is stopped" or "is in disk sleep", if one of the engine's processes is. */
void child_describe_condition(pid_t engine, const struct process *all, int count,
                              struct text *text);

#endif
