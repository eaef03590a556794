#include "failover/steps.h"

#include <string.h>

#include "failover/step_run.h"
#include "keeper/slurm.h"
#include "util/file.h"
#include "util/json.h"
#include "util/log.h"

enum { REPORT_TIMEOUT = MINUTE, DISMISS_TIMEOUT = 2 * SECOND, SILENCES_MAX = 10 };

/* What one step hands on to the next. */
struct course {
    int status;
    bool goes_on;
    json_t *precedent; /* see decision_make */
    int silences;      /* steps in which all nodes fell silent, and none was lost */
};

/* When the trouble began: a lost node's last sign of life, or else the step's end. */
static int64_t find_onset(struct supervisor *supervisor, int node)
{
    return clock_wall() - (supervisor_now(supervisor) - supervisor->step.nodes[node].heard_at);
}

static void drop_nodes(struct supervisor *supervisor, const struct decision *decision)
{
    static const char *const causes[] = {[FAULT_LOST] = "is lost",
                                         [FAULT_CHECK] = "has failed --check",
                                         [FAULT_START] = "cannot start its ranks",
                                         [FAULT_RANKS] = "has used up the restarts"};
    struct pool *pool = supervisor->pool;

    for (size_t i = 0; i < decision->hosts.count; i++) {
        const char *host = decision->hosts.items[i], *message = decision->messages.items[i];
        int node = pool_find(pool, host);
        int spare = pool_drop(pool, node);
        const char *successor = spare < 0 ? NULL : pool->names.items[spare];
        int64_t onset = find_onset(supervisor, node);
        if (i == 0 && supervisor->step.nodes[node].why_lost)
            history_note_loss(&supervisor->history, host, message, onset, clock_wall());
        history_note_drop(&supervisor->history, decision->fault, host, message, successor, onset);
        log_message("node %s %s (%.*s); %s%s", host, causes[decision->fault],
                    (int)strcspn(message, ";\n"), message,
                    successor ? successor : "no spare is left",
                    successor ? " takes its place" : "");
    }
}

static bool are_active(const struct pool *pool, const struct strlist *hosts)
{
    for (size_t i = 0; i < hosts->count; i++) {
        int node = pool_find(pool, hosts->items[i]);
        if (node < 0 || pool->roles[node] != NODE_ACTIVE)
            return false;
    }
    return hosts->count > 0;
}

static void apply_decision(struct supervisor *supervisor, const struct decision *decision,
                           struct course *course)
{
    const struct pool *pool = supervisor->pool;
    const char *innocent = decision->is_programs ? history_clear_last(&supervisor->history) : NULL;
    int left =
        pool_count(pool, NODE_ACTIVE) + pool_count(pool, NODE_SPARE) - (int)decision->hosts.count;

    if (innocent)
        log_message("the failure has followed its ranks from %s to another node, so it is the "
                    "program's, and the job ends",
                    innocent);
    /* Only a next step could show that such a failure is the node's. */
    if (!are_active(pool, &decision->hosts) ||
        (left < pool->least && decision->fault >= FAULT_START))
        return;
    drop_nodes(supervisor, decision);
    course->goes_on = left >= pool->least;
    course->status = decision->fault == FAULT_LOST ? STATUS_DEADLINE : course->status;
    if (!course->goes_on)
        log_message("the job ends, with fewer than %d sound node%s; give it more --spare-nodes, or "
                    "a lower --min-nodes",
                    pool->least, plural(pool->least));
}

static void decide(struct supervisor *supervisor, const struct step_end *end, struct course *course)
{
    json_t *report = step_report(&supervisor->step);
    const char *reason = step_has_started(&supervisor->step) ? "engine" : "startup";
    struct decision decision = {0};

    if (!flag_in(report, "final"))
        history_note_end(&supervisor->history, end->is_cancelled ? "cancelled" : "failed",
                         end->is_cancelled     ? NULL
                         : end->was_all_silent ? "node_lost"
                                               : reason,
                         end->status);
    if (!end->is_cancelled)
        decision_make(&supervisor->step, supervisor->pool, report, course->precedent, &decision);
    if (decision.fault >= FAULT_START) {
        json_decref(course->precedent);
        course->precedent = json_incref(report);
    }
    if (end->was_all_silent && !end->is_cancelled && supervisor->step.lost_at == NEVER) {
        log_message(
            "all nodes fell silent, but none is found to be lost; check this node's network");
        course->goes_on = ++course->silences <= SILENCES_MAX;
    } else {
        apply_decision(supervisor, &decision, course);
    }
    decision_free(&decision);
    json_decref(report);
}

static int await_report(struct supervisor *supervisor, struct error *err)
{
    int64_t deadline = supervisor_now(supervisor) + REPORT_TIMEOUT;

    history_note_resumption(&supervisor->history, clock_wall());
    supervisor_write_report(supervisor, true);
    while (writer_is_busy(&supervisor->writer) && supervisor_now(supervisor) < deadline) {
        if (supervisor_serve(supervisor, deadline, err) < 0)
            return -1;
    }
    if (writer_is_busy(&supervisor->writer))
        log_message("warning: the report %s may not be written; check the file system",
                    supervisor->writer.path);
    else if (supervisor->writer.problem.status && supervisor->contact.number > 1)
        log_message("warning: %s", supervisor->writer.problem.text);
    return 0;
}

static int requeue_in_child(void *unused, int fd)
{
    struct error err;

    (void)unused;
    return slurm_requeue_job(&err) < 0 && fd_write_all(fd, err.text, strlen(err.text)) < 0;
}

static int requeue(struct supervisor *supervisor, struct error *err)
{
    struct text problem = {0};

    log_message("requeueing the job, which was warned while it had no step to answer");
    int result = supervisor_call(supervisor, requeue_in_child, &problem, err);
    if (problem.length)
        log_message("cannot requeue: %s. The status is %d, so that the batch script can",
                    problem.data, STATUS_REQUEUE);
    text_free(&problem);
    return result;
}

static int dismiss_guard(struct supervisor *supervisor, struct error *err)
{
    int64_t deadline = supervisor_now(supervisor) + DISMISS_TIMEOUT;

    guard_link_dismiss(&supervisor->guard);
    while (srun_is_running(&supervisor->guard.srun) && supervisor_now(supervisor) < deadline) {
        if (supervisor_serve(supervisor, deadline, err) < 0)
            return -1;
    }
    return 0;
}

static void announce_next_step(struct supervisor *supervisor)
{
    int nodes = pool_count(supervisor->pool, NODE_ACTIVE),
        spares = pool_count(supervisor->pool, NODE_SPARE);

    supervisor_write_report(supervisor, false);
    log_message("starting the next Slurm step on %d node%s, with %d spare%s left", nodes,
                plural(nodes), spares, plural(spares));
}

int steps_run(struct supervisor *supervisor, struct error *err)
{
    struct course course = {.goes_on = true};
    bool must_requeue = false;
    struct step_end end;
    int result = 0;

    while (course.goes_on && !must_requeue && (result = step_run(supervisor, &end, err)) == 0) {
        course.status = end.status;
        course.goes_on = false;
        if (end.status)
            decide(supervisor, &end, &course);
        must_requeue = end.status && !end.is_cancelled && supervisor_is_warned(supervisor) &&
                       (course.goes_on || !step_has_started(&supervisor->step));
        if (course.goes_on && !must_requeue)
            announce_next_step(supervisor);
    }
    json_decref(course.precedent);
    if (must_requeue)
        history_note_end(&supervisor->history, "requeued", "preempted", STATUS_REQUEUE);
    if (result < 0 || await_report(supervisor, err) < 0 || dismiss_guard(supervisor, err) < 0 ||
        (must_requeue && requeue(supervisor, err) < 0))
        return -1;
    return must_requeue ? STATUS_REQUEUE : course.status;
}
