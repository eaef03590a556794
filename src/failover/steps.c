#include "failover/steps.h"

#include <string.h>

#include "failover/node_tests.h"
#include "failover/slurm_job.h"
#include "keeper/slurm.h"
#include "util/file.h"
#include "util/json.h"
#include "util/log.h"
#include "util/number.h"

enum { GO_ON = -2, REPORT_TIMEOUT = MINUTE, DISMISS_TIMEOUT = 2 * SECOND };

#define TAKEN_BY_SLURM "Slurm has taken it from the job"

static int start_step(struct supervisor *supervisor, struct error *err)
{
    struct srun_line line;

    conns_close(&supervisor->links);
    history_turn_to_next(&supervisor->history);
    step_begin(&supervisor->step, supervisor->pool, supervisor_now(supervisor));
    supervisor->contact.number++;
    supervisor->contact.first_attempt = history_count_attempts(&supervisor->history);
    srun_line_for_step(supervisor->request, supervisor->pool, &supervisor->inherited->env, &line);
    failover_write_contact(&supervisor->contact, &line.env);
    int result = srun_start(&supervisor->srun, &line, false, supervisor->inherited, err);
    (void)signal_relay_note_child(&supervisor->signals);
    return result;
}

/* The others need not wait until their own connections to such a node have timed out. */
static void announce_silent_nodes(struct supervisor *supervisor)
{
    for (int node; (node = step_take_silent(&supervisor->step, supervisor_now(supervisor))) >= 0;)
        supervisor_tell_nodes(
            supervisor,
            (struct failover_message){FAILOVER_LOST, .host = supervisor->pool->names.items[node]});
}

/* Sets whether srun has ended by itself. Afterwards no node has a rank that is running. */
static int await_step(struct supervisor *supervisor, bool *has_ended, struct error *err)
{
    const struct step *step = &supervisor->step;
    bool has_tested = false;

    while (srun_is_running(&supervisor->srun) && supervisor_now(supervisor) < step_deadline(step)) {
        if (supervisor_serve(supervisor, step_deadline(step), err) < 0)
            return -1;
        announce_silent_nodes(supervisor);
        if (has_tested || supervisor_now(supervisor) < step->began + step->link_timeout)
            continue;
        has_tested = true;
        if (node_tests_run(supervisor, LINK_AWAITED, err) < 0)
            return -1;
    }
    *has_ended = !srun_is_running(&supervisor->srun);
    srun_kill(&supervisor->srun);
    for (int64_t dismiss_at = supervisor_now(supervisor) + (*has_ended ? SECOND : 0);
         step_count(step, LINK_OPEN) || supervisor_now(supervisor) < step_safe_at(step);) {
        if (supervisor_now(supervisor) >= dismiss_at) {
            supervisor_tell_nodes(supervisor, (struct failover_message){.type = FAILOVER_DISMISS});
            dismiss_at = NEVER;
        }
        if (supervisor_serve(supervisor, NEVER, err) < 0)
            return -1;
        announce_silent_nodes(supervisor);
    }
    return 0;
}

static int show_job(void *unused, int fd)
{
    struct text shown = {0};

    (void)unused;
    slurm_job_show(&shown);
    return fd_write_all(fd, text_view(&shown), shown.length) < 0;
}

static int requeue_job(void *unused, int fd)
{
    struct error err;

    (void)unused;
    return slurm_requeue_job(&err) < 0 && fd_write_all(fd, err.text, strlen(err.text)) < 0;
}

/* Also drops the spares, and loses the step's nodes, that Slurm has taken from the job. */
static int ask_slurm(struct supervisor *supervisor, enum slurm_state *state, struct error *err)
{
    struct pool *pool = supervisor->pool;
    struct text shown = {0};
    int result = supervisor_call(supervisor, show_job, &shown, err);
    struct slurm_job job = slurm_job_parse(
        text_view(&shown), env_number(&supervisor->inherited->env, "SLURM_RESTART_COUNT"));

    for (int node = 0; job.nodes.count && node < (int)pool->names.count; node++) {
        const char *name = pool->names.items[node];
        if (pool->roles[node] == NODE_DROPPED || strlist_has(&job.nodes, name))
            continue;
        if (pool->roles[node] == NODE_ACTIVE) {
            step_lose(&supervisor->step, node, TAKEN_BY_SLURM, supervisor_now(supervisor));
            continue;
        }
        log_message("the spare %s is dropped: " TAKEN_BY_SLURM, name);
        (void)pool_drop(pool, node);
        history_note_drop(&supervisor->history, FAULT_LOST, name, TAKEN_BY_SLURM, NULL,
                          clock_wall());
    }
    *state = job.state;
    strlist_free(&job.nodes);
    text_free(&shown);
    return result;
}

/* When the trouble began: a lost node's last sign of life, or else the step's end. */
static int64_t find_onset(struct supervisor *supervisor, int node)
{
    const struct step *step = &supervisor->step;
    int64_t onset =
        step->nodes[node].link == LINK_NONE ? step->closed_at : step->nodes[node].heard_at;

    return clock_wall() - (supervisor_now(supervisor) - onset);
}

static void drop_nodes(struct supervisor *supervisor, const struct decision *decision)
{
    static const char *const causes[] = {[FAULT_LOST] = "is lost",
                                         [FAULT_CHECK] = "has failed --check",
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

/* Whether the job would have enough nodes without these, all of which must be of the step. */
static bool can_go_on_without(const struct pool *pool, const struct strlist *hosts)
{
    return pool_count(pool, NODE_ACTIVE) + pool_count(pool, NODE_SPARE) - (int)hosts->count >=
           pool->least;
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

/* A warning has come, but the step has not lived to answer it. */
static int requeue(struct supervisor *supervisor, struct error *err)
{
    struct text problem = {0};
    int result = 0;

    history_note_end(&supervisor->history, "requeued", "preempted", STATUS_REQUEUE);
    supervisor_write_report(supervisor, true);
    for (int64_t deadline = supervisor_now(supervisor) + REPORT_TIMEOUT;
         result == 0 && writer_is_busy(&supervisor->writer) &&
         supervisor_now(supervisor) < deadline;)
        result = supervisor_serve(supervisor, deadline, err);
    log_message("requeueing the job, which has been warned");
    if (result == 0)
        result = supervisor_call(supervisor, requeue_job, &problem, err);
    if (problem.length)
        log_message("cannot requeue: %s. The status is %d, so that the batch script can",
                    problem.data, STATUS_REQUEUE);
    text_free(&problem);
    return result < 0 ? -1 : STATUS_REQUEUE;
}

/* srun gives 0 for a step that Slurm has killed for a node's failure. */
static int find_status(const struct supervisor *supervisor, const json_t *report, bool has_ended)
{
    const struct step *step = &supervisor->step;
    bool has_no_rankup = !report && !step->closed_at && step->lost_at == NEVER;

    if (has_ended && (supervisor->srun.status || has_no_rankup))
        return supervisor->srun.status;
    return flag_in(report, "final") ? int_in(report, "exit_code") : STATUS_DEADLINE;
}

/* Gives the job's status, or GO_ON. */
static int apply_decision(struct supervisor *supervisor, const struct decision *decision,
                          int status, struct error *err)
{
    const struct pool *pool = supervisor->pool;
    const char *innocent = decision->is_programs ? history_clear_last(&supervisor->history) : NULL;
    bool can_go_on = can_go_on_without(pool, &decision->hosts);

    if (innocent)
        log_message("the failure has followed its ranks from %s to another node, so it is the "
                    "program's, and the job ends",
                    innocent);
    if (!are_active(pool, &decision->hosts) || (!can_go_on && decision->fault == FAULT_RANKS))
        return status;
    drop_nodes(supervisor, decision);
    if (!can_go_on) {
        log_message("the job ends, with fewer than %d sound node%s; give it more --spare-nodes, or "
                    "a lower --min-nodes",
                    pool->least, plural(pool->least));
        return decision->fault == FAULT_LOST ? STATUS_DEADLINE : status;
    }
    if (supervisor->warnings & supervisor->step.requeue_signals)
        return requeue(supervisor, err);
    supervisor_write_report(supervisor, false);
    int nodes = pool_count(pool, NODE_ACTIVE), spares = pool_count(pool, NODE_SPARE);
    log_message("starting the next step on %d node%s, with %d spare%s left", nodes, plural(nodes),
                spares, plural(spares));
    return GO_ON;
}

/* With Slurm's word on the job, and tests of the nodes if the step has not said why it ended. */
static int investigate(struct supervisor *supervisor, const json_t *report, enum slurm_state *state,
                       struct error *err)
{
    if (ask_slurm(supervisor, state, err) < 0)
        return -1;
    if (*state != SLURM_RUNNING || !decision_needs_tests(&supervisor->step, report))
        return 0;
    if (node_tests_run(supervisor, LINK_AWAITED, err) < 0 ||
        node_tests_run(supervisor, LINK_CLOSED, err) < 0)
        return -1;
    /* A job that is cancelled meanwhile fails all tests. */
    return ask_slurm(supervisor, state, err);
}

/* For a step that has not ended well. Gives the job's status, GO_ON, or -1. */
static int settle(struct supervisor *supervisor, const json_t *report, int status, int *last_place,
                  struct error *err)
{
    enum slurm_state state = SLURM_RUNNING;
    struct decision decision;

    if (!supervisor->ended_by && investigate(supervisor, report, &state, err) < 0)
        return -1;
    bool is_cancelled = supervisor->ended_by || state == SLURM_ENDING;
    const char *reason = step_has_started(&supervisor->step) ? "engine" : "startup";
    if (!flag_in(report, "final"))
        history_note_end(&supervisor->history, is_cancelled ? "cancelled" : "failed",
                         is_cancelled ? NULL : reason, status);
    if (is_cancelled)
        return status;
    decision_make(&supervisor->step, supervisor->pool, report, *last_place, &decision);
    *last_place = decision.fault == FAULT_RANKS ? decision.place : *last_place;
    status = apply_decision(supervisor, &decision, status, err);
    decision_free(&decision);
    return status;
}

static int run_step(struct supervisor *supervisor, int *last_place, struct error *err)
{
    enum slurm_state state;
    bool has_ended = false;

    if (start_step(supervisor, err) < 0 || await_step(supervisor, &has_ended, err) < 0)
        return -1;
    json_t *report = step_report(&supervisor->step);
    if (!report && ask_slurm(supervisor, &state, err) < 0)
        return -1;
    int status = find_status(supervisor, report, has_ended);
    if (status)
        status = settle(supervisor, report, status, last_place, err);
    else if (!report)
        log_message("warning: no rankup in the step has called, so nothing was watched; start the "
                    "program with rankup, and let srun export the environment");
    json_decref(report);
    return status;
}

static int finish(struct supervisor *supervisor, struct error *err)
{
    int64_t began = supervisor_now(supervisor);
    int result = 0;

    history_note_resumption(&supervisor->history, clock_wall());
    supervisor_write_report(supervisor, true);
    guard_link_dismiss(&supervisor->guard);
    while (result == 0 && ((writer_is_busy(&supervisor->writer) &&
                            supervisor_now(supervisor) < began + REPORT_TIMEOUT) ||
                           (srun_is_running(&supervisor->guard.srun) &&
                            supervisor_now(supervisor) < began + DISMISS_TIMEOUT)))
        result = supervisor_serve(supervisor, NEVER, err);
    if (writer_is_busy(&supervisor->writer))
        log_message("warning: the report %s may not be written; check the file system",
                    supervisor->writer.path);
    else if (supervisor->writer.problem.status && supervisor->contact.first_attempt)
        log_message("warning: %s", supervisor->writer.problem.text);
    return result;
}

int steps_run(struct supervisor *supervisor, struct error *err)
{
    int last_place = -1, status;

    while ((status = run_step(supervisor, &last_place, err)) == GO_ON)
        continue;
    return status < 0 || finish(supervisor, err) < 0 ? -1 : status;
}
