/* Puts a deadline on a call that has none, by making it on another thread. */
#ifndef RANKUP_UTIL_THREAD_H
#define RANKUP_UTIL_THREAD_H

#include <pthread.h>

#include "util/error.h"

/* A thread that is given up on still uses this and its argument: neither may be freed. */
struct thread {
    pthread_t id;
    int done; /* becomes readable when run has returned */
    void (*run)(void *argument);
    void *argument;
};

/* The new thread has every signal blocked. A size of 0 gives it the usual stack. */
int thread_start_with_stack(struct thread *thread, size_t stack_bytes, void (*run)(void *),
                            void *argument, struct error *err);
#define thread_start(thread, run, argument, err)                                                   \
    thread_start_with_stack(thread, 0, run, argument, err)
/* Call it once done is readable. */
void thread_finish(struct thread *thread);

#endif
