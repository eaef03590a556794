#include "bootstrap/meeting.h"

#include <string.h>

#include "bootstrap/node_list.h"
#include "net/address.h"
#include "util/log.h"
#include "util/number.h"
#include "util/text.h"

static void begin(const struct launch *launch, const struct options *options, int count,
                  struct agent_config *config)
{
    *config = (struct agent_config){.auth = options->auth,
                                    .own = {launch->host, count, .node_rank = -1},
                                    .min_nodes = 1,
                                    .max_nodes = 1,
                                    .pmi_fd = launch->pmi_fd};
}

static int meet_in_step(const struct launch *launch, struct agent_config *config, struct error *err)
{
    if (!node_list_expand(launch->node_list, &config->hosts))
        return fail(err, "SLURM_STEP_NODELIST is no list of nodes; leave it as srun has set it");
    config->kind = config->hosts.count > 1 ? MEET_IN_STEP : MEET_ALONE;
    config->is_root = strcmp(config->hosts.items[0], launch->host) == 0;
    config->min_nodes = config->max_nodes = (int)config->hosts.count;
    (void)format_into(config->job, sizeof(config->job), "%s", launch->step_name);
    return 0;
}

int meeting_of_ranks(const struct launch *launch, const struct options *options,
                     struct agent_config *config, struct error *err)
{
    begin(launch, options, launch->local_tasks, config);
    config->size = launch->tasks;
    if (launch->launcher != LAUNCHER_SRUN) {
        config->kind = launch->local_tasks < launch->tasks ? MEET_BY_PMI : MEET_ALONE;
        config->asks_ranks = true;
        config->is_root = launch->rank == 0;
        (void)format_into(config->job, sizeof(config->job), "mpiexec");
        return 0;
    }
    config->own.ranks = json_array();
    for (const char *at = launch->local_ranks; at && *at; at += *at == ',')
        (void)json_array_append_new(config->own.ranks, json_integer(strtol(at, (char **)&at, 10)));
    return meet_in_step(launch, config, err);
}

/* The workers get it as MASTER_ADDR, although the nodes of a step do not meet there. */
static const char *check_master(const struct torchrun_meeting *torchrun)
{
    /* Static, since the config borrows it. */
    static struct error fault;
    struct strlist addresses = {0};

    if (address_resolve(torchrun->host, &addresses, &fault) < 0)
        error_set(&fault, STATUS_FAILED, "%s: %s; name the host of --node-rank 0", torchrun->option,
                  fault.text);
    else if (torchrun->node_rank == 0 && !address_any_is_own(&addresses))
        error_set(
            &fault, STATUS_FAILED,
            "%s names %s, which nobody serves, since this node has --node-rank 0; name this one",
            torchrun->option, torchrun->host);
    else if (torchrun->node_rank > 0 && address_any_is_own(&addresses))
        error_set(&fault, STATUS_FAILED,
                  "%s is %s, where this node would look for itself; name the host of --node-rank 0",
                  torchrun->option, torchrun->host);
    strlist_free(&addresses);
    return fault.status ? fault.text : NULL;
}

/* Its host is left out, since nodes may have different names for one. */
static const char *describe_endpoint(const struct torchrun_meeting *torchrun)
{
    /* Static, since the config borrows it. */
    static char text[JOB_NAME_MAX];

    (void)format_into(text, sizeof(text), "port %d%s%.200s", torchrun->port,
                      torchrun->is_static ? "" : " and --rdzv-id ",
                      torchrun->is_static ? "" : torchrun->id);
    return text;
}

int meeting_of_nodes(const struct launch *launch, const struct options *options, int count,
                     struct agent_config *config, struct error *err)
{
    const struct torchrun_meeting *torchrun =
        options->torchrun ? &options->torchrun->meeting : NULL;

    begin(launch, options, count < 0 ? 1 : count, config);
    if (count < 0 && launch_spans_step(launch, options))
        return meet_in_step(launch, config, err);
    if (torchrun) {
        config->own.nnodes = torchrun->nnodes;
        config->own.nproc = torchrun->nproc;
        config->own.node_rank = torchrun->node_rank;
    }
    if (launch_spans_step(launch, options)) {
        if (meet_in_step(launch, config, err) < 0)
            return -1;
        config->own.endpoint = torchrun ? describe_endpoint(torchrun) : NULL;
        config->own.fault = torchrun && torchrun->is_static ? check_master(torchrun) : NULL;
        return 0;
    }
    /* Nobody could find a node that has no endpoint. */
    if (!torchrun || torchrun->max_nodes == 1 ||
        (torchrun->min_nodes == 1 && !torchrun->is_findable)) {
        const char *doubt = torchrun && torchrun->is_static ? check_master(torchrun) : NULL;
        /* The address may be forwarded here, or a name may resolve a moment later. */
        if (doubt)
            log_message("warning: %s", doubt);
        return 0;
    }
    config->kind = MEET_AT_ENDPOINT;
    config->torchrun = torchrun;
    config->is_root = torchrun->is_static ? torchrun->node_rank == 0 : torchrun->is_host == 1;
    config->min_nodes = torchrun->min_nodes;
    config->max_nodes = torchrun->max_nodes;
    (void)format_into(config->job, sizeof(config->job), "--rdzv-id %.200s",
                      torchrun->is_static ? "none" : torchrun->id);
    return 0;
}
