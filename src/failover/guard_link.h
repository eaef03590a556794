/* The supervisor's side of its guard: it starts one, and another when that is lost. */
#ifndef RANKUP_FAILOVER_GUARD_LINK_H
#define RANKUP_FAILOVER_GUARD_LINK_H

#include "failover/srun.h"
#include "keeper/conns.h"

struct guard_link {
    /* The owner sets these four, and leaves the rest zero. */
    const struct request *request;
    const struct pool *pool;
    const struct inherited *inherited;
    const struct failover_contact *contact;

    bool is_wanted;
    struct srun srun;
    struct conns link;
    int number;   /* of guards that were started */
    int failures; /* in a row, of guards that never called */
    bool was_heard, is_lost;
    int64_t heard_at;
    unsigned signals; /* that the guards have had; see SIGNAL_BIT */
    json_t *briefing;
};

/* For a caller that has shaken hands as a guard. Gives false for any but the current one. */
bool guard_link_admit(struct guard_link *guard, struct conn *conn, int number);
/* Call it often. now: see step.h. */
void guard_link_advance(struct guard_link *guard, int64_t link_timeout, int64_t now);
/* Takes the reference to a briefing, and passes it on if it is new. */
void guard_link_brief(struct guard_link *guard, json_t *briefing);
/* No other is started. The caller gives its srun a moment to end, and then closes. */
void guard_link_dismiss(struct guard_link *guard);
void guard_link_close(struct guard_link *guard);

#endif
