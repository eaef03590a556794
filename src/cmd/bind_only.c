/* --bind-only: the node's tasks meet without PMIx, and whatever goes wrong leaves them unbound. */
#include <string.h>

#include "proto/diagnostics.h"
#include "startup/start.h"

/* Under --multi-prog or a wrapper, some tasks may never run rankup. */
enum { NODE_GROUP_TIMEOUT = 5 * SECOND };

static int describe_node(const struct launch *launch, struct job *job, struct error *err)
{
    memcpy(job->name, launch->name, sizeof(job->name));
    memcpy(job->host, launch->host, sizeof(job->host));
    job->rank = job->local_rank = launch->local_rank;
    job->size = job->local_size = launch->local_tasks;
    if (job->local_rank >= job->local_size || job->local_size > LOCAL_RANKS_MAX)
        return fail(err, "the launcher does not tell how many tasks this node has");
    for (int local = 0; local < job->local_size; local++)
        job->local_ranks[local] = launch->rank - launch->local_rank + local;
    return 0;
}

static json_t *merge_diagnostics(const json_t *messages, void *context, struct error *err)
{
    (void)context;
    return diagnostics_merge_all(messages, err);
}

int bind_only_run(struct start *start, struct error *err)
{
    deadline_init(&start->deadline, earlier(start->options->start_timeout, NODE_GROUP_TIMEOUT));
    if (describe_node(start->launch, &start->job, err) < 0 || node_meet(start, err) < 0)
        return -1;
    if (!start->fault.status)
        node_try_binding(start);
    if (start->fault.status) {
        *err = start->fault;
        return -1;
    }
    json_t *diagnostics = node_group_round(&start->node_group, json_incref(start->diagnostics),
                                           "to bind itself", merge_diagnostics, NULL, err);
    if (!diagnostics)
        return -1;
    summary_log(start, diagnostics);
    json_decref(diagnostics);
    return 0;
}
