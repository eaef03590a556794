/* The supervisor's state, and the loop that serves the nodes, the guard and the signals. */
#ifndef RANKUP_FAILOVER_SUPERVISOR_H
#define RANKUP_FAILOVER_SUPERVISOR_H

#include "failover/guard_link.h"
#include "failover/history.h"
#include "failover/writer.h"
#include "keeper/auth.h"
#include "keeper/job_clock.h"
#include "proc/signal_relay.h"

struct supervisor {
    /* The owner sets these three, and leaves the rest zero. */
    const struct request *request;
    const struct inherited *inherited;
    struct pool *pool;

    struct failover_contact contact; /* of the running step */
    struct step step;
    struct srun srun;
    struct history history;
    struct writer writer;
    struct guard_link guard;
    int ended_by;      /* a signal that has asked the job to end, or 0 */
    unsigned warnings; /* all signals that have come; see SIGNAL_BIT */

    struct auth auth;
    struct conns links; /* a connection's number is its node's, or -1 */
    struct signal_relay signals;
    struct trigger signalled;
    struct job_clock clock;
};

/* Call supervisor_close also after a failure. */
int supervisor_open(struct supervisor *supervisor, struct error *err);
/* See step.h. */
int64_t supervisor_now(struct supervisor *supervisor);
/* Whether a signal of --requeue-on has come, to the supervisor or to its guard. */
bool supervisor_is_warned(const struct supervisor *supervisor);
/* Serves until something happens, the deadline, or the job clock's next tick. */
int supervisor_serve(struct supervisor *supervisor, int64_t deadline, struct error *err);
/* Serves while run works in a child, and adds what that writes. */
int supervisor_call(struct supervisor *supervisor, int (*run)(void *, int), struct text *output,
                    struct error *err);
void supervisor_tell_nodes(struct supervisor *supervisor, struct failover_message message);
void supervisor_write_report(struct supervisor *supervisor, bool is_over);
void supervisor_close(struct supervisor *supervisor);

#endif
