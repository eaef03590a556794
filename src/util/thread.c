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

int thread_start(struct thread *thread, void (*run)(void *), void *argument, struct error *err)
{
    sigset_t all, before;

    *thread = (struct thread){.done = flag_open(err), .run = run, .argument = argument};
    if (thread->done < 0)
        return -1;
    sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(&thread->id, NULL, run_and_notify, thread);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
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
