#include "keeper/loop.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <string.h>

#include "util/clock.h"
#include "util/memory.h"

static struct event_base *base;
static struct error failure;

int loop_open(struct error *err)
{
    struct event_config *config = must_have(event_config_new());

    /* The job's EVENT_NOEPOLL and the like are meant for its MPI. Neither call can fail. */
    (void)event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NOLOCK |
                                            EVENT_BASE_FLAG_NO_CACHE_TIME);
    (void)signal(SIGPIPE, SIG_IGN);
    base = event_base_new_with_config(config);
    event_config_free(config);
    return base ? 0 : fail(err, "cannot make an event loop: %s", strerror(errno));
}

void loop_close(void)
{
    if (base)
        event_base_free(base);
    base = NULL;
}

void loop_fail(const struct error *err)
{
    if (!failure.status)
        failure = *err;
    (void)event_base_loopbreak(base);
}

static void do_nothing(void *context)
{
    (void)context;
}

int loop_turn(int64_t deadline, struct error *err)
{
    struct trigger timer = {.call = do_nothing};

    trigger_at(&timer, deadline);
    if (!failure.status && event_base_loop(base, EVLOOP_ONCE) < 0)
        error_set(&failure, STATUS_FAILED, "cannot wait for events: %s", strerror(errno));
    trigger_cancel(&timer);
    return failure.status ? fail_with(err, failure.status, "%s", failure.text) : 0;
}

static void add(struct trigger *trigger)
{
    int64_t left = trigger->deadline == NEVER ? 0 : later(trigger->deadline - clock_now(), 0);
    const struct timeval timeout = {left / SECOND, left % SECOND * 1000};
    struct error err;

    if (event_add(trigger->event, trigger->deadline == NEVER ? NULL : &timeout) < 0) {
        error_set(&err, STATUS_FAILED, "cannot watch a socket: %s", strerror(errno));
        loop_fail(&err);
    }
}

/*
 * A timer goes round once more. libevent's clock is coarse and may be early, and after a suspension
 * it runs the timers before it has looked for input.
 */
static void fire(evutil_socket_t fd, short what, void *argument)
{
    struct trigger *trigger = argument;

    (void)fd;
    if (what == EV_TIMEOUT && !trigger->is_due) {
        trigger->is_due = clock_now() >= trigger->deadline;
        add(trigger);
        return;
    }
    if (what == EV_TIMEOUT)
        trigger_cancel(trigger);
    trigger->call(trigger->context);
}

static void set(struct trigger *trigger, int fd, short what, int64_t deadline)
{
    trigger_cancel(trigger);
    trigger->event = must_have(event_new(base, fd, what, fire, trigger));
    trigger->deadline = deadline;
    trigger->is_due = false;
    add(trigger);
}

void trigger_on_input(struct trigger *trigger, int fd)
{
    set(trigger, fd, EV_READ | EV_PERSIST, NEVER);
}

void trigger_on_output(struct trigger *trigger, int fd)
{
    set(trigger, fd, EV_WRITE | EV_PERSIST, NEVER);
}

void trigger_at(struct trigger *trigger, int64_t deadline)
{
    if (deadline == NEVER)
        trigger_cancel(trigger);
    else if (!trigger->event || trigger->deadline != deadline)
        set(trigger, -1, 0, deadline);
}

void trigger_cancel(struct trigger *trigger)
{
    if (trigger->event)
        event_free(trigger->event);
    trigger->event = NULL;
}

bool trigger_read_task(struct trigger *trigger, struct task *task)
{
    /* epoll would keep a closed descriptor for as long as a forked child has its copy. */
    trigger_cancel(trigger);
    if (task_read(task))
        return true;
    trigger_on_input(trigger, task->fd);
    return false;
}
