/*
 * What the supervisor knows of the step that is running, and when that is over. Pure. Times are of
 * a clock that stands still in a suspension.
 */
#ifndef RANKUP_FAILOVER_STEP_H
#define RANKUP_FAILOVER_STEP_H

#include "failover/pool.h"
#include "proto/failover.h"

enum link_state {
    LINK_NONE, /* the node is not in the step */
    LINK_AWAITED,
    LINK_OPEN,
    LINK_CLOSED, /* its keeper and its first rank have ended */
    LINK_SILENT, /* its lease has run out */
};

struct step_node {
    enum link_state link;
    int64_t heard_at;
    const char *why_lost; /* a constant; or NULL */
};

struct step {
    struct step_node *nodes; /* as in the pool */
    int count;
    int64_t began;
    int64_t closed_at; /* of the last link that has closed */
    int64_t lost_at;   /* of the first node that is lost, or NEVER */
    int64_t test_awaited_at, test_closed_at;

    /* From the nodes. They outlast the step. */
    int64_t link_timeout, stop_timeout;
    unsigned requeue_signals;

    json_t *report;       /* the head's last, or NULL */
    json_t *early_report; /* a rank's first, or NULL */
    int suspect;          /* the rank that --check has named, or -1 */
    char *check_verdict;
};

/* step is zero, or the last one. */
void step_begin(struct step *step, const struct pool *pool, int64_t now);
/* node is -1 for a message that has come on a connection of its own. */
void step_hear(struct step *step, int node, const struct failover_message *message, int64_t now);
void step_note_close(struct step *step, int node, int64_t now);
void step_lose(struct step *step, int node, const char *why, int64_t now);
/* Gives a node whose lease has just run out, or -1. */
int step_take_silent(struct step *step, int64_t now);
int step_count(const struct step *step, enum link_state link);
/* Gives the state of the nodes that are now due for a test, or LINK_NONE. */
enum link_state step_take_doubt(struct step *step, int64_t now);
/* If all of several nodes have fallen silent, takes back that they are lost, and gives true. */
bool step_forgive_silence(struct step *step);
/* Whether any rankup in it has called. */
bool step_was_heard(const struct step *step);
/* Whether engines may have started. */
bool step_has_started(const struct step *step);
/* The report that tells most, or NULL. The caller releases it. */
json_t *step_report(const struct step *step);
/* When srun is to be killed, if nothing more happens; or NEVER. */
int64_t step_deadline(const struct step *step);
/* From then on, no lost node has ranks. */
int64_t step_safe_at(const struct step *step);
void step_free(struct step *step);

#endif
