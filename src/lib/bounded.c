#include "lib/bounded.h"

#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "util/clock.h"
#include "util/file.h"

/* NCCL's topology search recurses deeply, and `ulimit -s unlimited` gives a thread only 2 MiB. */
enum { STACK_BYTES = 64 << 20 };

struct call {
    int (*call)(void *state, struct error *err);
    int done;
    int result;
    struct error err;
    alignas(max_align_t) char state[];
};

static void *run(void *argument)
{
    struct call *call = argument;

    call->result = call->call(call->state, &call->err);
    flag_raise(call->done);
    return NULL;
}

/* Gives an errno value. The thread takes none of the program's signals. */
static int start(pthread_t *thread, struct call *call)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    int cause = pthread_attr_init(&attributes);

    if (cause)
        return cause;
    sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!(cause = pthread_attr_setstacksize(&attributes, STACK_BYTES)))
        cause = pthread_create(thread, &attributes, run, call);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)pthread_attr_destroy(&attributes);
    return cause;
}

int bounded_run(const struct bounded *bounded, int64_t deadline, struct error *err)
{
    struct call *call = allocated(calloc(1, sizeof(*call) + bounded->size), err);
    pthread_t thread;
    int result = -1;

    if (!call)
        return -1;
    call->call = bounded->call;
    memcpy(call->state, bounded->state, bounded->size);
    if ((call->done = flag_open(err)) < 0)
        goto out;
    int cause = start(&thread, call);
    if (cause) {
        error_set(err, STATUS_FAILED, "cannot start a thread: %s; check ulimit -u",
                  strerror(cause));
        goto out;
    }
    int ready = poll_one(call->done, POLLIN, deadline, err);
    if (ready <= 0) {
        (void)pthread_detach(thread);
        return ready ? -1 : fail_with(err, STATUS_DEADLINE, "%s", bounded->stuck);
    }
    (void)pthread_join(thread, NULL);
    memcpy(bounded->state, call->state, bounded->size);
    if ((result = call->result) < 0)
        *err = call->err;
out:
    fd_close(&call->done);
    free(call);
    return result;
}
