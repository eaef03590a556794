#include "util/thread.h"

#include <signal.h>
#include <string.h>

#include "util/file.h"

static void *run_and_notify(void *argument)
{
    struct thread *thread = argument;

    thread->run(thread->argument);
    flag_raise(thread->done);
    return NULL;
}

/* Gives an errno value. */
static int create(struct thread *thread, size_t stack_bytes)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    int cause = pthread_attr_init(&attributes);

    if (cause)
        return cause;
    sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!stack_bytes || !(cause = pthread_attr_setstacksize(&attributes, stack_bytes)))
        cause = pthread_create(&thread->id, &attributes, run_and_notify, thread);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)pthread_attr_destroy(&attributes);
    return cause;
}

int thread_start_with_stack(struct thread *thread, size_t stack_bytes, void (*run)(void *),
                            void *argument, struct error *err)
{
    *thread = (struct thread){.done = flag_open(err), .run = run, .argument = argument};
    if (thread->done < 0)
        return -1;
    int cause = create(thread, stack_bytes);
    if (cause) {
        fd_close(&thread->done);
        return fail(err, "cannot start a thread: %s; check ulimit -u", strerror(cause));
    }
    return 0;
}

void thread_finish(struct thread *thread)
{
    (void)pthread_join(thread->id, NULL);
    fd_close(&thread->done);
}
