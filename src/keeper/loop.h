/*
 * The keeper's event loop, on libevent. A process has one. A forked child must not use it, and does
 * it no harm by closing its descriptors.
 */
#ifndef RANKUP_KEEPER_LOOP_H
#define RANKUP_KEEPER_LOOP_H

#include <stdbool.h>
#include <stdint.h>

#include "proc/task.h"
#include "util/error.h"

/* Has the loop call a function. Starts as {.call, .context}, and must not move while it is set. */
struct trigger {
    void (*call)(void *context);
    void *context;
    void *event; /* libevent's struct event, whose name the controller has too; NULL unless set */
    int64_t deadline;
    bool is_due;
};

/* Also ignores SIGPIPE. */
int loop_open(struct error *err);
/* Waits until a trigger is due or the deadline has come, and calls all that are due. */
int loop_turn(int64_t deadline, struct error *err);
/* For a trigger's function: makes loop_turn fail with that error. */
void loop_fail(const struct error *err);
void loop_close(void);

/* Each replaces what the trigger was set to. These two last: cancel them before closing fd. */
void trigger_on_input(struct trigger *trigger, int fd);
void trigger_on_output(struct trigger *trigger, int fd);
/* Once, and after the input that has come by then. NEVER cancels. */
void trigger_at(struct trigger *trigger, int64_t deadline);
void trigger_cancel(struct trigger *trigger);
/* task_read for a trigger on the task's fd, which is cancelled when the output is whole. */
bool trigger_read_task(struct trigger *trigger, struct task *task);

#endif
