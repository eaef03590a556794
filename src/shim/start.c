#include "shim/start.h"

#include <stdlib.h>

#include "keeper/findings.h"
#include "shim/environment.h"
#include "shim/launchers.h"
#include "util/say.h"

void start_fault(struct start *start, const struct error *fault)
{
    if (!start->fault.status)
        start->fault = *fault;
}

void start_warn(struct start *start, const char *warning)
{
    struct error fault;

    if (start->options->strict)
        error_set(&fault, STATUS_FAILED, "--strict makes this warning an error: %s", warning);
    else if (findings_add_warning(start->findings, start->job.host, warning, &fault) == 0)
        return;
    start_fault(start, &fault);
}

void start_warn_all(struct start *start, struct strlist *warnings)
{
    struct error fault;

    for (size_t i = 0; i < warnings->count; i++)
        start_warn(start, warnings->items[i]);
    if (strlist_check(warnings, &fault) < 0)
        start_fault(start, &fault);
    strlist_free(warnings);
}

int start_prepare(struct start *start, const struct error *fault, struct error *err)
{
    const struct options *options = start->options;

    patience_init(&start->patience, options->start_timeout);
    start->fault = *fault;
    start->keeper.channel = channel_on(-1);
    start->facts.per_node = launchers_per_node(options) && !options->place.bind_only;
    if (!(start->findings = allocated(json_object(), err)) ||
        environment_preview(options, &start->inherited->env, &start->env, err) < 0)
        return -1;
    start->node_only = options->place.bind_only && !options->explain && !fault->status;
    bool needs_keeper = start->launch->rank == 0 && !start->node_only;
    if (needs_keeper && !fault->status && keeper_start(&start->keeper, options->port, err) < 0)
        start_fault(start, err);
    return 0;
}

static int stop_if_rank_0_has_fault(const struct start *start, struct error *err)
{
    if (start->job.rank != 0 || !start->fault.status)
        return 0;
    *err = start->fault;
    return -1;
}

static int join(struct start *start, struct error *err)
{
    const struct launch *launch = start->launch;
    struct job *job = &start->job;

    patience_block(&start->patience, "the PMIx server to answer");
    if (job_join(job, launch->has_pmix, launch->host, err) < 0)
        return -1;
    patience_block(&start->patience, NULL);
    if (job->rank != launch->rank ||
        (launch->launcher == LAUNCHER_SRUN && job->size != launch->tasks))
        return fail(err,
                    "PMIx makes this rank %d of %d, and Slurm task %d of %d; unset the PMIX_* and "
                    "SLURM_* variables that come from another step",
                    job->rank, job->size, launch->rank, launch->tasks);
    return stop_if_rank_0_has_fault(start, err);
}

static int meet(struct start *start, struct error *err)
{
    struct error fault;

    if (node_meet(start, err) < 0)
        return -1;
    if (start->facts.per_node && start->job.local_size > 1) {
        /* It explains any complaint of the plan's too. */
        (void)launchers_refuse(start->options, start->launch, start->job.local_size,
                               start->facts.nodes, &fault);
        start->fault = fault;
    }
    if (!start->fault.status && !start->options->explain)
        node_try_binding(start);
    return stop_if_rank_0_has_fault(start, err);
}

static int read_offer(struct start *start, struct error *err)
{
    patience_block(&start->patience, "the PMIx server to give rank 0's record");
    char *record = job_get_record(&start->job, 0, err);
    patience_block(&start->patience, NULL);
    bool absent = !record;

    json_decref(start->offer);
    start->offer = record ? json_loads(record, 0, NULL) : NULL;
    free(record);
    if (absent)
        return fail_with(err, STATUS_DEADLINE,
                         "the PMIx fence ended without rank 0, which must have died; look for its "
                         "error above");
    if (json_integer_value(json_object_get(start->offer, "version")) != EXCHANGE_VERSION)
        return fail(err, "rank 0 runs another version of rankup; use one version on all nodes");
    return 0;
}

static int put_and_fence(struct start *start, struct error *err)
{
    /* Every rank puts something: Slurm picks its algorithm by whether a node has data. */
    char *record = start->offer ? json_dumps(start->offer, JSON_COMPACT) : NULL;

    if (start->offer && !record)
        return fail_no_memory(err);
    patience_block(&start->patience, "the PMIx server to take this rank's record");
    int result = job_exchange_start(&start->job, record ? record : "-", err);
    patience_block(&start->patience, NULL);
    free(record);
    return result < 0 ? -1 : fence_await(start, err);
}

static json_t *call_roll(const json_t *messages, void *context, struct error *err)
{
    struct start *start = context;
    json_t *node = findings_merge_all(messages, err);
    json_t *verdict = node ? report_to_keeper(start, node, err) : NULL;

    json_decref(node);
    if (verdict && (findings_check(verdict, err) < 0 || summary_explain(start, verdict, err) < 0)) {
        json_decref(verdict);
        return NULL;
    }
    (void)json_object_del(verdict, "rows");
    return verdict;
}

static int exchange(struct start *start, struct error *err)
{
    struct error fault;

    if (start->job.rank == 0 &&
        (offer_make(start, err) < 0 || stop_if_rank_0_has_fault(start, err) < 0))
        return -1;
    if (put_and_fence(start, err) < 0)
        return -1;
    if (read_offer(start, &fault) < 0) {
        start_fault(start, &fault);
        /* Without the offer a leader cannot find the keeper. */
        if (start->meeting.leads) {
            report_take_turn(start);
            *err = fault;
            return -1;
        }
    }
    if (!start->fault.status &&
        (offer_accept(start, &fault) < 0 || summary_add_row(start, &fault) < 0))
        start_fault(start, &fault);
    if (start->fault.status && findings_add_fault(start->findings, start->job.host, start->job.rank,
                                                  &start->fault, err) < 0)
        return -1;
    json_t *verdict = meeting_round(&start->meeting, json_incref(start->findings),
                                    "to come out of the PMIx fence", call_roll, start, err);
    if (!verdict)
        return -1;
    summary_say(start, verdict);
    json_decref(verdict);
    return 0;
}

static json_t *release_all(const json_t *messages, void *context, struct error *err)
{
    (void)messages, (void)context;
    return allocated(json_object(), err);
}

/* A rank that disconnects after another's engine has opened a fence would end that fence early. */
static int leave(struct start *start, struct error *err)
{
    /* Other nodes' engines may be running by now, so a deadline that is close must not strike. */
    patience_extend(&start->patience);
    patience_block(&start->patience, "the PMIx server to let this rank go");
    if (job_leave(&start->job, err) < 0)
        return -1;
    patience_block(&start->patience, NULL);
    json_t *release =
        meeting_round(&start->meeting, json_object(), "to leave PMIx", release_all, NULL, err);
    json_decref(release);
    return release ? 0 : -1;
}

int start_run(struct start *start, struct error *err)
{
    /* After a failure the sockets stay open, so that the peers wait in silence for the abort. */
    if (join(start, err) < 0 || meet(start, err) < 0 || exchange(start, err) < 0 ||
        leave(start, err) < 0)
        return -1;
    meeting_close(&start->meeting);
    return 0;
}

void start_bind(const struct start *start)
{
    struct error refusal;

    if (place_apply_cpus(start->facts.placement, &refusal) < 0 && !start->binding_refused)
        say("warning: %s", refusal.text);
    if (place_apply_memory(start->facts.placement, &refusal) < 0 && !start->binding_refused)
        say("warning: %s", refusal.text);
}
