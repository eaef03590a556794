#include "failover/decision.h"

#include <string.h>

#include "util/clock.h"
#include "util/json.h"

bool decision_is_failure(const json_t *report)
{
    return is_string_in(report, "status", "failed") || is_string_in(report, "status", "hung");
}

/* A watcher that is killed is reported as lost too, but the program may have brought that about. */
static bool has_lost_node(const json_t *report)
{
    return is_string_in(report, "reason", "node_lost") &&
           number_in(report, "exit_code") == STATUS_DEADLINE;
}

bool decision_needs_tests(const struct step *step, const json_t *report)
{
    bool has_waited_in_vain = is_string_in(report, "reason", "startup") &&
                              number_in(report, "exit_code") == STATUS_DEADLINE;

    return step->lost_at == NEVER && (!flag_in(report, "final") || has_waited_in_vain);
}

static void blame(struct decision *decision, enum fault fault, const char *host,
                  const char *message)
{
    if (!host || strlist_has(&decision->hosts, host))
        return;
    decision->fault = fault;
    strlist_add(&decision->hosts, "%s", host);
    strlist_add(&decision->messages, "%s", message ? message : "");
}

/* A head that has lost all others, while they live to say that they have lost it, is cut off. */
static void blame_unlinked(const struct step *step, const json_t *report, struct decision *decision)
{
    const json_t *ranks = json_object_get(report, "ranks");
    const json_t *first = json_object_get(report, "first_failure");
    const json_t *of_others = json_object_get(step->early_report, "first_failure");

    blame(decision, FAULT_LOST, string_in(first, "host"), string_in(first, "message"));
    for (size_t rank = 0; rank < json_array_size(ranks); rank++) {
        const json_t *row = json_array_get(ranks, rank);
        if (is_string_in(row, "status", "lost"))
            blame(decision, FAULT_LOST, string_in(row, "host"), "rank 0's node has lost it");
    }
    int blamed = (int)decision->hosts.count;
    if (of_others && blamed > 1 && blamed == step->count - step_count(step, LINK_NONE) - 1) {
        decision_free(decision);
        blame(decision, FAULT_LOST, string_in(of_others, "host"), "all other nodes have lost it");
    }
}

/* The number in its step of the node of the first failure, or NULL. */
static const json_t *find_place(const json_t *report)
{
    size_t rank = (size_t)number_in(json_object_get(report, "first_failure"), "rank");

    return json_object_get(json_array_get(json_object_get(report, "ranks"), rank), "node_rank");
}

/* Null without a checkpoint, and NULL without an attempt. */
static const json_t *find_resume(const json_t *report)
{
    const json_t *attempts = json_object_get(report, "attempts");

    return json_object_get(json_array_get(attempts, json_array_size(attempts) - 1), "resume");
}

/* The same status, from the same node's ranks or before training has got any further. */
static bool repeats(const json_t *report, const json_t *precedent)
{
    const json_t *resume = find_resume(report), *earlier_resume = find_resume(precedent);

    return precedent && number_in(report, "exit_code") == number_in(precedent, "exit_code") &&
           (json_equal(find_place(report), find_place(precedent)) || resume == earlier_resume ||
            json_equal(resume, earlier_resume));
}

static void blame_ranks(const json_t *report, const json_t *precedent, struct decision *decision)
{
    decision->is_programs = repeats(report, precedent);
    if (!decision->is_programs)
        blame(decision, is_string_in(report, "reason", "startup") ? FAULT_START : FAULT_RANKS,
              string_in(report, "suspect_node"),
              string_in(json_object_get(report, "first_failure"), "message"));
}

void decision_make(const struct step *step, const struct pool *pool, const json_t *report,
                   const json_t *precedent, struct decision *decision)
{
    const json_t *checked = json_array_get(json_object_get(report, "ranks"), (size_t)step->suspect);

    *decision = (struct decision){0};
    if (flag_in(report, "final") && !decision_is_failure(report))
        return;
    for (int node = 0; node < step->count; node++) {
        if (step->nodes[node].why_lost)
            blame(decision, FAULT_LOST, pool->names.items[node], step->nodes[node].why_lost);
    }
    if (decision->fault || !decision_is_failure(report))
        return;
    if (has_lost_node(report))
        blame_unlinked(step, report, decision);
    else if (checked)
        blame(decision, FAULT_CHECK, string_in(checked, "host"), step->check_verdict);
    else
        blame_ranks(report, precedent, decision);
}

void decision_free(struct decision *decision)
{
    strlist_free(&decision->hosts);
    strlist_free(&decision->messages);
    *decision = (struct decision){0};
}
