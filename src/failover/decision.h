/* What follows from a step's end: which nodes are at fault, or that the program is. Pure. */
#ifndef RANKUP_FAILOVER_DECISION_H
#define RANKUP_FAILOVER_DECISION_H

#include "failover/step.h"

/* The last two may yet prove to be the program's. */
enum fault { FAULT_NONE, FAULT_LOST, FAULT_CHECK, FAULT_START, FAULT_RANKS };

struct decision {
    enum fault fault;
    struct strlist hosts, messages; /* the nodes to drop, and why */
    bool is_programs; /* FAULT_NONE: the failure has followed its ranks from the last such node */
};

/* Whether the report is of a step that has failed or hung. */
bool decision_is_failure(const json_t *report);
/* Whether only a test of the nodes can tell why the step has ended. report may be NULL. */
bool decision_needs_tests(const struct step *step, const json_t *report);
/* precedent: the report of the last step with one of those two faults, or NULL. */
void decision_make(const struct step *step, const struct pool *pool, const json_t *report,
                   const json_t *precedent, struct decision *decision);
void decision_free(struct decision *decision);

#endif
