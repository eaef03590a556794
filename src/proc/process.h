/* What /proc tells of other processes. */
#ifndef RANKUP_PROC_PROCESS_H
#define RANKUP_PROC_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "util/strlist.h"

struct process {
    pid_t pid;
    pid_t parent;
    long long born; /* clock ticks after boot: with the pid, a name that is never reused */
    char name[16];
    bool is_fork; /* it has not called exec */
    char state;   /* as in proc(5) */
};

/* Whether the process is alive and visible. A zombie is not alive. */
bool process_find(pid_t pid, struct process *process);
/* All living processes, in an array that the caller frees. None if /proc cannot be listed. */
struct process *process_list(int *count);
/* The same for the caller's descendants, parents first. */
struct process *process_list_descendants(int *count);
/* The children of the process's main thread, at a glance that may miss some; or -1. */
int process_count_children(pid_t pid);
/* Whether the process's first argument, which a daemon may have rewritten, holds part. */
bool process_title_has(pid_t pid, const char *part);
/* Whether the process has a handler for that signal. */
bool process_handles_signal(pid_t pid, int number);
/* Adds the process's arguments, if they can be read. */
void process_read_command(pid_t pid, struct strlist *command);
/* Adds the real paths of the files that it has open for writing. No file system is asked. */
void process_list_written_files(pid_t pid, struct strlist *paths);

/* In nanoseconds. */
struct cpu_times {
    int64_t ran, waited; /* on a CPU, and for one */
};

/* Of its main thread; both 0 if the kernel does not count them. */
struct cpu_times process_cpu_times(pid_t pid);

struct thread_use {
    pid_t id;
    long long cpu; /* in nanoseconds */
    long sleeps;
};

/* Its threads, in an array that the caller frees. None if the kernel does not count their CPU. */
struct thread_use *process_list_threads(pid_t pid, int *count);
/* Whether its stdin is a terminal. */
bool process_reads_terminal(pid_t pid);
/* Adds the environment that the process started with, if it can be read. */
void process_read_env(pid_t pid, struct strlist *env);
/* A number in that environment; -1 if absent or unreadable. */
long process_env_number(pid_t pid, const char *name);

#endif
