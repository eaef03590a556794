/*
 * Preloaded into mpirun, it widens a race. The main thread stands still for PREEMPT_MS each time
 * that it has queued the answer to a PMIx_Finalize, as if it had lost its CPU there.
 */
#include <dlfcn.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void event_active(struct event *ev, int res, short ncalls)
{
    void (*real)(struct event *, int, short);
    event_callback_fn send_reply;
    const char *time = getenv("PREEMPT_MS");
    void *pmix = dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD);

    *(void **)&real = dlsym(RTLD_NEXT, "event_active");
    *(void **)&send_reply = pmix ? dlsym(pmix, "pmix_ptl_base_send") : NULL;
    int stops = time && gettid() == getpid() && event_get_callback(ev) == send_reply;
    if (pmix)
        (void)dlclose(pmix);
    real(ev, res, ncalls);
    if (stops) {
        (void)fputs("mpirun is preempted\n", stderr);
        (void)usleep((useconds_t)strtol(time, NULL, 10) * 1000);
    }
}
