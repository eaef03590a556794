#include "bootstrap/backends.h"

#include <string.h>

#include "bootstrap/agent_backend.h"
#include "bootstrap/pmix_backend.h"

static int join_alone(const struct launch *launch, const struct options *options,
                      struct deadline *deadline, struct identity *identity, struct error *err)
{
    (void)options, (void)deadline, (void)err;
    memcpy(identity->host, launch->host, sizeof(identity->host));
    identity->size = identity->local_size = 1;
    return 0;
}

static int lay_out_alone(const struct identity *identity, struct deadline *deadline,
                         struct layout *layout, struct error *err)
{
    (void)deadline, (void)err;
    layout_init(layout, 1);
    layout_add(layout, identity->host);
    return 0;
}

static int exchange_nothing(struct exchange *exchange, struct error *err)
{
    (void)exchange, (void)err;
    return 0;
}

static int leave_nothing(struct deadline *deadline, struct error *err)
{
    (void)deadline, (void)err;
    return 0;
}

/* The job is this rank. */
static const struct backend backend_alone = {
    .join = join_alone,
    .read_layout = lay_out_alone,
    .publish = exchange_nothing,
    .look_up = exchange_nothing,
    .fence = exchange_nothing,
    .leave = leave_nothing,
};

static bool if_node_only(const struct launch *launch, bool node_only)
{
    (void)launch;
    return node_only;
}

static int join_node(const struct launch *launch, const struct options *options,
                     struct deadline *deadline, struct identity *identity, struct error *err)
{
    (void)options, (void)deadline;
    memcpy(identity->job, launch->name, sizeof(identity->job));
    memcpy(identity->host, launch->host, sizeof(identity->host));
    identity->rank = identity->local_rank = launch->local_rank;
    identity->size = identity->local_size = launch->local_tasks;
    if (launch->local_rank >= launch->local_tasks || launch->local_tasks > LOCAL_RANKS_MAX)
        return fail(err, "the launcher does not tell how many tasks this node has");
    for (int local = 0; local < identity->local_size; local++)
        identity->local_ranks[local] = launch->rank - launch->local_rank + local;
    return 0;
}

/* The number of nodes stays 0, for unknown. */
static int lay_out_nothing(const struct identity *identity, struct deadline *deadline,
                           struct layout *layout, struct error *err)
{
    (void)identity, (void)deadline, (void)layout, (void)err;
    return 0;
}

/* The job is this node's tasks, as their variables tell. It goes no further than the layout. */
static const struct backend backend_node_only = {
    .applies = if_node_only,
    .join = join_node,
    .read_layout = lay_out_nothing,
};

/*
 * The first that applies is taken, and the last if none does. For a new launcher, read its
 * variables in launch_detect, have launch_check admit it, and add its backend here, above the last.
 */
static const struct backend *const backends[] = {
    &backend_pmix,      /* srun --mpi=pmix, mpirun, rankup -n */
    &backend_agent,     /* any other srun, MPICH's mpiexec, -n across nodes, rankup-torchrun */
    &backend_node_only, /* --bind-only */
    &backend_alone,     /* a shell, a batch script, a step of one task */
};

const struct backend *backends_choose(const struct launch *launch, bool node_only)
{
    size_t i = 0;

    while (i < COUNT_OF(backends) - 1 && !backends[i]->applies(launch, node_only))
        i++;
    return backends[i];
}

const struct backend *backends_choose_without_pmix(const struct launch *launch)
{
    if (launch->launcher != LAUNCHER_SRUN)
        return NULL;
    return !launch_has_several(launch) ? &backend_alone
           : launch_can_meet(launch)   ? &backend_agent
                                       : NULL;
}
