#include "failover/step_run.h"

#include "failover/node_tests.h"
#include "failover/slurm_job.h"
#include "util/file.h"
#include "util/json.h"
#include "util/log.h"

enum { SLURM_TIMEOUT = HOUR, SLURM_PAUSE = 5 * SECOND };

#define TAKEN_BY_SLURM "Slurm has taken it from the job"
#define NO_RANKUP "no rankup in the step has called"

static int start_step(struct supervisor *supervisor, struct error *err)
{
    struct srun_line line;

    conns_close(&supervisor->links);
    history_turn_to_next(&supervisor->history);
    step_begin(&supervisor->step, supervisor->pool, supervisor_now(supervisor));
    supervisor->contact.number++;
    supervisor->contact.first_attempt = history_count_attempts(&supervisor->history);
    srun_line_for_step(supervisor->request, supervisor->pool, supervisor->contact.number == 1,
                       &supervisor->inherited->env, &line);
    failover_write_contact(&supervisor->contact, &line.env);
    int result = srun_start(&supervisor->srun, &line, false, supervisor->inherited, err);
    (void)signal_relay_note_child(&supervisor->signals);
    return result;
}

/* The others need not wait until their own connections to a silent node have timed out. */
static int serve(struct supervisor *supervisor, int64_t deadline, struct error *err)
{
    int result = supervisor_serve(supervisor, deadline, err);

    for (int node; (node = step_take_silent(&supervisor->step, supervisor_now(supervisor))) >= 0;)
        supervisor_tell_nodes(
            supervisor,
            (struct failover_message){FAILOVER_LOST, .host = supervisor->pool->names.items[node]});
    return result;
}

static int await_ranks(struct supervisor *supervisor, int64_t patience, struct error *err)
{
    const struct step *step = &supervisor->step;

    for (int64_t dismiss_at = supervisor_now(supervisor) + patience;
         step_count(step, LINK_OPEN) || supervisor_now(supervisor) < step_safe_at(step);) {
        if (supervisor_now(supervisor) >= dismiss_at) {
            supervisor_tell_nodes(supervisor, (struct failover_message){.type = FAILOVER_DISMISS});
            dismiss_at = NEVER;
        }
        if (serve(supervisor, NEVER, err) < 0)
            return -1;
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

static int ask_slurm(struct supervisor *supervisor, struct slurm_job *job, struct error *err)
{
    struct text shown = {0};
    int result = supervisor_call(supervisor, show_job, &shown, err);

    *job = slurm_job_parse(text_view(&shown),
                           env_number(&supervisor->inherited->env, "SLURM_RESTART_COUNT"));
    text_free(&shown);
    return result;
}

/* Until Slurm answers, as no step could start before. */
static int await_slurm(struct supervisor *supervisor, struct slurm_job *job, struct error *err)
{
    int64_t deadline = supervisor_now(supervisor) + SLURM_TIMEOUT;

    for (bool is_first = true;; is_first = false) {
        int64_t next_try = supervisor_now(supervisor) + SLURM_PAUSE;
        int result = ask_slurm(supervisor, job, err);
        if (result < 0 || job->state != SLURM_UNKNOWN || supervisor->ended_by ||
            next_try > deadline)
            return result;
        if (is_first)
            log_message("Slurm does not answer; waiting for it, for up to 1h");
        while (supervisor_now(supervisor) < next_try) {
            if (supervisor_serve(supervisor, next_try, err) < 0)
                return -1;
        }
    }
}

static void give_up_on_node(struct supervisor *supervisor, int node)
{
    const char *name = supervisor->pool->names.items[node];

    if (supervisor->pool->roles[node] == NODE_ACTIVE) {
        step_lose(&supervisor->step, node, TAKEN_BY_SLURM, supervisor_now(supervisor));
    } else if (supervisor->pool->roles[node] == NODE_SPARE) {
        log_message("the spare %s is dropped: " TAKEN_BY_SLURM, name);
        (void)pool_drop(supervisor->pool, node);
        history_note_drop(&supervisor->history, FAULT_LOST, name, TAKEN_BY_SLURM, NULL,
                          clock_wall());
    }
}

static void give_up_on_taken_nodes(struct supervisor *supervisor, const struct slurm_job *job)
{
    const struct strlist *names = &supervisor->pool->names;

    for (size_t node = 0; job->nodes.count && node < names->count; node++) {
        if (!strlist_has(&job->nodes, names->items[node]))
            give_up_on_node(supervisor, (int)node);
    }
}

/* Brings the nodes and the job's state into line with Slurm's. */
static int follow_slurm(struct supervisor *supervisor, struct step_end *end, struct error *err)
{
    struct slurm_job job = {0};
    int result = supervisor->ended_by ? 0 : await_slurm(supervisor, &job, err);

    give_up_on_taken_nodes(supervisor, &job);
    end->is_cancelled = supervisor->ended_by || job.state == SLURM_ENDING;
    strlist_free(&job.nodes);
    return result;
}

/* Slurm ends the tasks of a node that it gives up, but not those that are still being launched. */
static int dismiss_taken_nodes(struct supervisor *supervisor, struct error *err)
{
    struct slurm_job job;
    int result = ask_slurm(supervisor, &job, err);

    give_up_on_taken_nodes(supervisor, &job);
    strlist_free(&job.nodes);
    for (struct conn *conn = supervisor->links.first; conn; conn = conn->next) {
        if (conn->number >= 0 && supervisor->step.nodes[conn->number].why_lost)
            conn_send(conn, failover_pack((struct failover_message){.type = FAILOVER_DISMISS}));
    }
    return result;
}

/* A step that has no engines yet may not have heard the warning, and has nothing to save. */
static int await_srun(struct supervisor *supervisor, struct error *err)
{
    struct step *step = &supervisor->step;
    bool has_asked = false;

    while (srun_is_running(&supervisor->srun) && supervisor_now(supervisor) < step_deadline(step) &&
           (!supervisor_is_warned(supervisor) || step_has_started(step))) {
        if (serve(supervisor, step_deadline(step), err) < 0)
            return -1;
        if (!has_asked && step_has_started(step)) {
            has_asked = true;
            if (dismiss_taken_nodes(supervisor, err) < 0)
                return -1;
        }
        enum link_state doubtful = step_take_doubt(step, supervisor_now(supervisor));
        if (doubtful != LINK_NONE && node_tests_run(supervisor, doubtful, err) < 0)
            return -1;
        if (doubtful == LINK_AWAITED && step->lost_at == NEVER && !step_was_heard(step))
            log_message("warning: " NO_RANKUP " so far, and no node can be replaced until one has");
    }
    return 0;
}

/* With Slurm's word on the job, and tests of the nodes if the step has not said why it ended. */
static int investigate(struct supervisor *supervisor, const json_t *report, struct step_end *end,
                       struct error *err)
{
    static const enum link_state doubtful[] = {LINK_SILENT, LINK_AWAITED, LINK_CLOSED};
    struct step *step = &supervisor->step;

    end->was_all_silent = step_forgive_silence(step);
    if (follow_slurm(supervisor, end, err) < 0)
        return -1;
    if (end->is_cancelled || !(end->was_all_silent || decision_needs_tests(step, report)))
        return 0;
    for (size_t i = 0; i < COUNT_OF(doubtful) && step->lost_at == NEVER; i++) {
        if (node_tests_run(supervisor, doubtful[i], err) < 0)
            return -1;
    }
    /* A job that is cancelled meanwhile fails all tests. */
    return follow_slurm(supervisor, end, err);
}

int step_run(struct supervisor *supervisor, struct step_end *end, struct error *err)
{
    const struct step *step = &supervisor->step;

    *end = (struct step_end){0};
    if (start_step(supervisor, err) < 0 || await_srun(supervisor, err) < 0)
        return -1;
    bool has_ended = !srun_is_running(&supervisor->srun);
    srun_kill(&supervisor->srun);
    if (await_ranks(supervisor, has_ended ? SECOND : 0, err) < 0)
        return -1;
    /* srun gives 0 for a step that Slurm has killed for a node's failure. */
    if (!step_was_heard(step) && follow_slurm(supervisor, end, err) < 0)
        return -1;
    json_t *report = step_report(step);
    bool has_no_rankup = !step_was_heard(step) && step->lost_at == NEVER;
    if (has_ended && (supervisor->srun.status || has_no_rankup))
        end->status = supervisor->srun.status;
    else
        end->status = flag_in(report, "final") ? int_in(report, "exit_code") : STATUS_DEADLINE;
    int result = end->status ? investigate(supervisor, report, end, err) : 0;
    if (!end->status && has_no_rankup)
        log_message("warning: " NO_RANKUP
                    ", so nothing was watched; start the program with rankup");
    json_decref(report);
    return result;
}
