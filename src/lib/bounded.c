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

struct errand {
    int (*call)(void *state, struct error *err);
    int done;
    int result;
    struct error err;
    alignas(max_align_t) char state[];
};

static void *run(void *argument)
{
    struct errand *errand = argument;

    errand->result = errand->call(errand->state, &errand->err);
    flag_raise(errand->done);
    return NULL;
}

/* Gives an errno value. The thread takes none of the program's signals. */
static int start(pthread_t *thread, struct errand *errand)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    int cause = pthread_attr_init(&attributes);

    if (cause)
        return cause;
    sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!(cause = pthread_attr_setstacksize(&attributes, STACK_BYTES)))
        cause = pthread_create(thread, &attributes, run, errand);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)pthread_attr_destroy(&attributes);
    return cause;
}

int bounded_run(const struct bounded *bounded, int64_t deadline, struct error *err)
{
    struct errand *errand = allocated(calloc(1, sizeof(*errand) + bounded->size), err);
    pthread_t thread;
    int result = -1;

    if (!errand)
        return -1;
    errand->call = bounded->call;
    memcpy(errand->state, bounded->state, bounded->size);
    if ((errand->done = flag_open(err)) < 0)
        goto out;
    int cause = start(&thread, errand);
    if (cause) {
        error_set(err, STATUS_FAILED, "cannot start a thread: %s; check ulimit -u",
                  strerror(cause));
        goto out;
    }
    int ready = poll_one(errand->done, POLLIN, deadline, err);
    if (ready <= 0) {
        (void)pthread_detach(thread);
        return ready ? -1 : fail_with(err, STATUS_DEADLINE, "%s", bounded->stuck);
    }
    (void)pthread_join(thread, NULL);
    memcpy(bounded->state, errand->state, bounded->size);
    if ((result = errand->result) < 0)
        *err = errand->err;
out:
    fd_close(&errand->done);
    free(errand);
    return result;
}
