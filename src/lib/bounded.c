#include "lib/bounded.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "util/clock.h"
#include "util/thread.h"

/* NCCL's topology search recurses deeply, and `ulimit -s unlimited` gives a thread only 2 MiB. */
enum { STACK_BYTES = 64 << 20 };

struct call {
    int (*function)(void *state, struct error *err);
    struct thread thread;
    int result;
    struct error err;
    alignas(max_align_t) char state[];
};

static void run(void *argument)
{
    struct call *call = argument;

    call->result = call->function(call->state, &call->err);
}

int bounded_run(int (*function)(void *state, struct error *err), void *state, size_t size,
                const char *stuck, int64_t deadline, struct error *err)
{
    struct call *call = allocated(calloc(1, sizeof(*call) + size), err);

    if (!call)
        return -1;
    call->function = function;
    memcpy(call->state, state, size);
    if (thread_start_with_stack(&call->thread, STACK_BYTES, run, call, err) < 0) {
        free(call);
        return -1;
    }
    int ready = poll_one(call->thread.done, POLLIN, deadline, err);
    if (ready <= 0) {
        (void)pthread_detach(call->thread.id);
        return ready ? -1 : fail_with(err, STATUS_DEADLINE, "%s", stuck);
    }
    thread_finish(&call->thread);
    memcpy(state, call->state, size);
    int result = call->result;
    if (result < 0)
        *err = call->err;
    free(call);
    return result;
}
