#include "failover/step.h"

#include <stdlib.h>
#include <string.h>

#include "util/clock.h"
#include "util/json.h"
#include "util/memory.h"

enum {
    /* For a node to see that its lease is over, and to kill its ranks. */
    KILL_TIME = SECOND,
    /* For the last output to pass through srun. */
    OUTPUT_TIME = 3 * SECOND / 10,
    /* For a step to end by itself, once a node has left it. */
    END_TIME = 2 * SECOND,
};

void step_free(struct step *step)
{
    free(step->nodes);
    free(step->check_verdict);
    json_decref(step->report);
    json_decref(step->early_report);
    *step = (struct step){.link_timeout = step->link_timeout,
                          .stop_timeout = step->stop_timeout,
                          .requeue_signals = step->requeue_signals};
}

void step_begin(struct step *step, const struct pool *pool, int64_t now)
{
    step_free(step);
    step->count = (int)pool->names.count;
    step->nodes = allocate(pool->names.count, sizeof(*step->nodes));
    for (int node = 0; node < step->count; node++)
        step->nodes[node] = (struct step_node){
            pool->roles[node] == NODE_ACTIVE ? LINK_AWAITED : LINK_NONE, .heard_at = now};
    step->began = now;
    step->lost_at = step->test_closed_at = NEVER;
    step->suspect = -1;
    step->link_timeout = step->link_timeout ? step->link_timeout : MINUTE;
}

static void take_report(struct step *step, const struct failover_message *message)
{
    if (message->is_early && !step->early_report) {
        step->early_report = json_incref(message->report);
    } else if (!message->is_early) {
        json_decref(step->report);
        step->report = json_incref(message->report);
    }
}

void step_hear(struct step *step, int node, const struct failover_message *message, int64_t now)
{
    if (message->type == FAILOVER_HELLO) {
        step->nodes[node].link = LINK_OPEN;
        step->link_timeout = later(message->link_timeout, 1);
        step->stop_timeout = message->stop_timeout;
        step->requeue_signals = (unsigned)message->requeue_signals;
    } else if (message->type == FAILOVER_REPORT) {
        take_report(step, message);
    } else if (message->type == FAILOVER_SUSPECT && step->suspect < 0) {
        step->suspect = message->number;
        replace_string(&step->check_verdict, message->text ? message->text : "");
    }
    if (node >= 0 && step->nodes[node].link == LINK_OPEN)
        step->nodes[node].heard_at = now;
}

void step_note_close(struct step *step, int node, int64_t now)
{
    if (step->nodes[node].link != LINK_OPEN)
        return;
    step->nodes[node].link = LINK_CLOSED;
    step->nodes[node].heard_at = step->closed_at = now;
    step->test_closed_at = now + END_TIME;
}

void step_lose(struct step *step, int node, const char *why, int64_t now)
{
    if (!step->nodes[node].why_lost)
        step->nodes[node].why_lost = why;
    step->lost_at = earlier(step->lost_at, now);
}

int step_take_silent(struct step *step, int64_t now)
{
    for (int node = 0; node < step->count; node++) {
        struct step_node *one = &step->nodes[node];
        if (one->link == LINK_OPEN && now >= one->heard_at + step->link_timeout) {
            one->link = LINK_SILENT;
            step_lose(step, node, "it has not answered for the time of --link-timeout", now);
            return node;
        }
    }
    return -1;
}

int step_count(const struct step *step, enum link_state link)
{
    int count = 0;

    for (int node = 0; node < step->count; node++)
        count += step->nodes[node].link == link;
    return count;
}

bool step_has_started(const struct step *step)
{
    return json_array_size(json_object_get(step->report, "attempts"));
}

static const json_t *find_verdict(const struct step *step)
{
    return flag_in(step->report, "final") ? step->report : step->early_report;
}

bool step_was_heard(const struct step *step)
{
    return step->report || step->early_report ||
           step_count(step, LINK_NONE) + step_count(step, LINK_AWAITED) < step->count;
}

/* Nothing else tells of a node that dies during the start, or that srun is left waiting for. */
enum link_state step_take_doubt(struct step *step, int64_t now)
{
    const json_t *verdict = find_verdict(step);
    bool has_ended_well = verdict && number_in(verdict, "exit_code") == 0;

    if (step->lost_at != NEVER || has_ended_well ||
        (step_has_started(step) && step_count(step, LINK_OPEN)))
        return LINK_NONE;
    if (now >= step->test_closed_at) {
        step->test_closed_at = NEVER;
        return LINK_CLOSED;
    }
    if (now < later(step->test_awaited_at, step->began + step->link_timeout) ||
        !step_count(step, LINK_AWAITED))
        return LINK_NONE;
    /* Ever more seldom, since tasks may only be slow to start. */
    step->test_awaited_at = now + (now - step->began);
    return LINK_AWAITED;
}

bool step_forgive_silence(struct step *step)
{
    int silent = step_count(step, LINK_SILENT);

    if (silent < 2 || silent + step_count(step, LINK_NONE) < step->count)
        return false;
    for (int node = 0; node < step->count; node++)
        step->nodes[node].why_lost = NULL;
    step->lost_at = NEVER;
    return true;
}

json_t *step_report(const struct step *step)
{
    static const char *const keys[] = {"status",       "reason",        "exit_code",   "final",
                                       "failed_ranks", "first_failure", "suspect_node"};
    const json_t *verdict = find_verdict(step);
    json_t *report = json_copy(step->report ? step->report : step->early_report);

    for (size_t i = 0; verdict && i < COUNT_OF(keys); i++)
        (void)json_object_set(report, keys[i], json_object_get(verdict, keys[i]));
    return report;
}

int64_t step_deadline(const struct step *step)
{
    const json_t *verdict = find_verdict(step);
    const char *reason = string_in(verdict, "reason");
    bool has_loss = step->lost_at != NEVER || (reason && strcmp(reason, "node_lost") == 0);

    if (has_loss && !step_has_started(step))
        return 0;
    if (step_count(step, LINK_OPEN))
        return step->lost_at == NEVER ? NEVER : step->lost_at + step->stop_timeout;
    /* srun would wait for a dead node until Slurm gives it up. */
    return has_loss ? step->closed_at + OUTPUT_TIME : NEVER;
}

int64_t step_safe_at(const struct step *step)
{
    int64_t safe_at = 0;

    for (int node = 0; node < step->count; node++) {
        if (step->nodes[node].link == LINK_SILENT)
            safe_at = later(safe_at, step->nodes[node].heard_at + step->link_timeout + KILL_TIME);
    }
    return safe_at;
}
