#include "shim/start.h"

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
    start->keeper.channel = start->to_keeper = channel_on(-1);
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

int start_check_rank_0(const struct start *start, struct error *err)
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

    patience_block(&start->patience, "the PMIx server to answer", PMIX_ADVICE);
    if (job_join(job, launch->has_pmix, launch->host, err) < 0)
        return -1;
    patience_unblock(&start->patience);
    if (job->rank != launch->rank ||
        (launch->launcher == LAUNCHER_SRUN && job->size != launch->tasks))
        return fail(err,
                    "PMIx makes this rank %d of %d, and Slurm task %d of %d; unset the PMIX_* and "
                    "SLURM_* variables that come from another step",
                    job->rank, job->size, launch->rank, launch->tasks);
    return start_check_rank_0(start, err);
}

static int meet(struct start *start, struct error *err)
{
    struct error fault;

    if ((start->job.rank == 0 && offer_choose_contact(start, err) < 0) || node_meet(start, err) < 0)
        return -1;
    if (start->facts.per_node && start->job.local_size > 1) {
        /* It explains any complaint of the plan's too. */
        (void)launchers_refuse(start->options, start->launch, start->job.local_size,
                               start->facts.nodes, &fault);
        start->fault = fault;
    }
    if (!start->fault.status && !start->options->explain)
        node_try_binding(start);
    return start_check_rank_0(start, err);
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
    patience_block(&start->patience, "the PMIx server to let this rank go", PMIX_ADVICE);
    if (job_leave(&start->job, err) < 0)
        return -1;
    patience_unblock(&start->patience);
    json_t *release =
        meeting_round(&start->meeting, json_object(), "to leave PMIx", release_all, NULL, err);
    json_decref(release);
    return release ? 0 : -1;
}

int start_run(struct start *start, struct error *err)
{
    /* After a failure the sockets stay open, so that the peers wait in silence for the abort. */
    if (join(start, err) < 0 || meet(start, err) < 0 || exchange_run(start, err) < 0 ||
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
