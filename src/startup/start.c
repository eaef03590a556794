#include "startup/start.h"

#include <signal.h>

#include "engine/environment.h"
#include "engine/launchers.h"
#include "proto/diagnostics.h"
#include "util/log.h"

void start_fault(struct start *start, const struct error *fault)
{
    if (!start->fault.status)
        start->fault = *fault;
}

void start_warn(struct start *start, const char *warning)
{
    struct error fault;

    if (start->options->strict && !starts_with(warning, NOTE_PREFIX))
        error_set(&fault, STATUS_FAILED, STRICT_PREFIX "%s", warning);
    else if (diagnostics_add_warning(start->diagnostics, start->job.host, warning, &fault) == 0)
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

static int start_keeper(struct start *start, struct error *err)
{
    const struct options *options = start->options;
    const struct keeper_settings settings = {
        .head = start->launch->rank == 0,
        .port = options->port,
        /* A launcher opens a store of its own on the port. */
        .store = options->store == STORE_RANKUP && !start->rank_info.per_node && !options->explain,
        .loopback = options->loopback && !options->explain,
        .strict = options->strict,
        .watch = options_watch(options) ? &options->watch : NULL,
        .grace = options->grace,
        .start_timeout = options->start_timeout,
        .resume_marker = options->resume_marker,
    };
    bool relays = start->launch->local_rank == 0 && !start->launch->hosted &&
                  (settings.loopback || settings.watch);

    return settings.head || relays ? keeper_start(&start->keeper, &settings, err) : 0;
}

/* A warning that comes during start-up waits for the watcher. */
static void hold_warning(const struct options *options)
{
    sigset_t warning;

    sigemptyset(&warning);
    if (options_watch(options) && options->watch.requeue_signal)
        sigaddset(&warning, options->watch.requeue_signal);
    (void)sigprocmask(SIG_BLOCK, &warning, NULL);
}

int start_prepare(struct start *start, const struct error *fault, struct error *err)
{
    const struct options *options = start->options;

    deadline_init(&start->deadline, options->start_timeout);
    start->fault = *fault;
    start->keeper.channel = start->to_keeper = start->to_watch = channel_on(-1);
    start->rank_info.hosted = start->launch->hosted;
    hold_warning(options);
    start->rank_info.per_node = launchers_per_node(options) && !options->place.bind_only;
    start->diagnostics = json_object();
    environment_preview(options, &start->inherited->env, &start->env);
    start->node_only = options->place.bind_only && !options->explain && !fault->status;
    if (!start->node_only && !fault->status && start_keeper(start, err) < 0)
        start_fault(start, err);
    return 0;
}

int start_ask_keeper(struct start *start, struct keeper_job *job, const char *awaited,
                     const char *advice, struct keeper_answer *answer, struct error *err)
{
    struct channel *channel = &start->keeper.channel;
    int64_t give_up = deadline_begin(&start->deadline, SLACK_NODE);
    int got;

    job->info = start->job_info;
    job->node = start->rank_info.node_rank;
    job->nodes = start->rank_info.nodes;
    job->ranks = start->job.size;
    job->processes = json_object_get(start->plan, "processes");
    if (keeper_configure(&start->keeper, job, give_up, err) < 0)
        return -1;
    while ((got = channel_read(channel, &start->answer_storage, err)) == 0) {
        if (clock_now() >= give_up)
            return deadline_give_up(&start->deadline, awaited, advice, err);
        if (deadline_notice_due(&start->deadline))
            deadline_notice(&start->deadline, awaited);
        if (node_group_wait(&start->node_group, channel->fd, POLLIN,
                            earlier(give_up, start->deadline.next_notice), err) < 0)
            return -1;
    }
    channel_close(channel);
    if (got < 0)
        return fail(err, "the keeper died; look for its error above, or for an out-of-memory kill");
    if (schema_parse(keeper_answer_fields, start->answer_storage, answer, err) < 0)
        return -1;
    return answer->problem ? fail_with(err, answer->status, "%s", answer->problem) : 0;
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

    deadline_block(&start->deadline, "the PMIx server to answer", PMIX_ADVICE);
    if (job_join(job, launch->has_pmix, launch->host, err) < 0)
        return -1;
    deadline_unblock(&start->deadline);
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

    if ((start->job.rank == 0 && network_list_routes(start, err) < 0) || node_meet(start, err) < 0)
        return -1;
    if (start->rank_info.per_node && start->job.local_size > 1) {
        /* It explains any complaint of the plan's too. */
        (void)launchers_refuse(start->options, start->launch->launcher == LAUNCHER_RANKUP,
                               start->job.local_size, start->rank_info.nodes, &fault);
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
    deadline_extend(&start->deadline);
    deadline_block(&start->deadline, "the PMIx server to let this rank go", PMIX_ADVICE);
    if (job_leave(&start->job, err) < 0)
        return -1;
    deadline_unblock(&start->deadline);
    json_t *release = node_group_round(&start->node_group, json_object(), "to leave PMIx",
                                       release_all, NULL, err);
    json_decref(release);
    return release ? 0 : -1;
}

int start_run(struct start *start, struct error *err)
{
    /* After a failure the sockets stay open, so that the peers wait in silence for the abort. */
    if (join(start, err) < 0 || meet(start, err) < 0 || exchange_run(start, err) < 0 ||
        leave(start, err) < 0)
        return -1;
    node_group_close(&start->node_group);
    return 0;
}

void start_bind(const struct start *start)
{
    struct error refusal;

    if (place_apply_cpus(start->rank_info.placement, &refusal) < 0 && !start->binding_refused)
        log_message("warning: %s", refusal.text);
    if (place_apply_memory(start->rank_info.placement, &refusal) < 0 && !start->binding_refused)
        log_message("warning: %s", refusal.text);
}
