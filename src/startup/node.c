#include "startup/node.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/launchers.h"
#include "engine/python.h"
#include "place/place.h"
#include "proc/process.h"
#include "util/log.h"
#include "util/memory.h"

static json_t *introduce(const struct start *start, const struct keeper *keeper, json_t *contact,
                         struct error *err)
{
    const struct place_options *place = &start->options->place;
    struct process self;

    if (!process_find(getpid(), &self)) {
        error_set(err, STATUS_FAILED,
                  "cannot find this process in /proc; mount a /proc that "
                  "belongs to this PID namespace");
        return NULL;
    }
    const struct introduction own = {
        .pid = self.pid,
        .born = self.born,
        .task = place_describe_task(&start->env, start->launch->launcher == LAUNCHER_SRUN, err),
        .options = json_pack("[iiiibbb]", place->bind, place->membind, place->visible,
                             place->gpus_per_rank, place->share_gpus, start->per_node,
                             place->topology != NULL),
        .backend = start->backend->name,
        .contact = contact,
        .keeper_name = keeper->channel.fd >= 0 ? keeper->name : NULL,
    };
    json_t *message = own.task ? schema_pack(introduction_fields, &own) : NULL;
    json_decref(own.task);
    json_decref(own.options);
    return message;
}

/* The leader plans with its own options, so the others' must be the same. */
static int check_options(const struct identity *identity, const struct introduction *ranks,
                         struct error *err)
{
    for (int local = 1; local < identity->local_size; local++) {
        if (!json_equal(ranks[0].options, ranks[local].options))
            return fail(err,
                        "ranks %d and %d have different options for binding, GPUs or --per-node; "
                        "give all ranks of a node the same",
                        identity->local_ranks[0], identity->local_ranks[local]);
    }
    return 0;
}

static void list_cuda_runtimes(const struct place_request *request, struct strlist *paths)
{
    const struct start *start = request->context;
    const char *name = start->options->command[0];
    struct command command = {0};
    struct python python;
    struct error reported_later;

    if (name)
        (void)command_find(name, &start->env, &command, &reported_later);
    python_find(&command, &start->env, &python);
    python_list_cuda_runtimes(&python, &start->env, paths);
    python_free(&python);
    command_free(&command);
}

static json_t *place_ranks(struct start *start, const struct identity *identity, int nodes,
                           const struct introduction *ranks, struct error *err)
{
    const struct options *options = start->options;
    const struct place_request request = {
        .options = &options->place,
        .env = &start->env,
        .list_cuda_runtimes = list_cuda_runtimes,
        .context = start,
        .deadline = start->deadline.deadline - SECOND,
        .offline = launch_is_offline(start->launch, options),
        .sketch = options->explain == EXPLAIN_SVG,
        .per_node = start->per_node,
        .job_nodes = nodes,
        .job_size = identity->size,
    };
    json_t *tasks = json_array();

    for (int local = 0; local < identity->local_size; local++)
        (void)json_array_append(tasks, ranks[local].task);
    deadline_block(&start->deadline, "the node's topology to be read", FILE_ADVICE);
    json_t *placed = place_plan_node(&request, tasks, err);
    deadline_unblock(&start->deadline);
    json_decref(tasks);
    return placed;
}

/* Gives each rank's node_plan, packed. */
static json_t *plan_node(struct start *start, const struct identity *identity,
                         const struct layout *layout, const struct introduction *ranks)
{
    struct node_plan plan = {
        .node = layout->own_node, .nodes = layout->nodes, .earlier_runs = layout->earlier_runs};
    json_t *plans = json_array(), *processes = json_array(), *placed = NULL;
    struct error fault;
    int keeper_owner = -1;

    layout_count_extremes(layout, &plan.fewest, &plan.most);
    if (check_options(identity, ranks, &fault) < 0 ||
        !(placed = place_ranks(start, identity, layout->nodes, ranks, &fault)))
        plan.fault = fault.text;
    for (int local = 0; local < identity->local_size; local++) {
        (void)json_array_append_new(
            processes, json_pack("[iI]", ranks[local].pid, (json_int_t)ranks[local].born));
        /* Where the launcher does not tell the local rank, each rank has started a keeper. */
        if (!plan.keeper_name && (plan.keeper_name = ranks[local].keeper_name))
            keeper_owner = local;
    }
    for (int local = 0; local < identity->local_size; local++) {
        plan.placement = json_array_get(json_object_get(placed, "ranks"), (size_t)local);
        plan.processes = local == keeper_owner ? processes : NULL;
        plan.contact = local == 0 || local == identity->local_rank ? ranks[0].contact : NULL;
        plan.warnings = local == 0 ? json_object_get(placed, "warnings") : NULL;
        plan.sketch = local == 0 ? json_object_get(placed, "sketch") : NULL;
        (void)json_array_append_new(plans, schema_pack(node_plan_fields, &plan));
    }
    json_decref(processes);
    json_decref(placed);
    return plans;
}

static json_t *lead(struct start *start, const struct identity *identity, struct layout *layout,
                    const json_t *messages, struct error *err)
{
    struct introduction *ranks = allocate((size_t)identity->local_size, sizeof(*ranks));
    int result = 0;

    for (int local = 0; result == 0 && local < identity->local_size; local++)
        result = schema_parse(introduction_fields, json_array_get(messages, (size_t)local),
                              &ranks[local], err);
    for (int local = 1; result == 0 && local < identity->local_size; local++) {
        if (ranks[0].backend && ranks[local].backend &&
            strcmp(ranks[0].backend, ranks[local].backend) != 0)
            result = fail(err,
                          "rank %d has joined by %s, and rank %d by %s; give all tasks the same "
                          "container, or start with srun --mpi=none",
                          identity->local_ranks[0], ranks[0].backend, identity->local_ranks[local],
                          ranks[local].backend);
    }
    if (result == 0)
        result = start->backend->read_layout(identity, &start->deadline, layout, err);
    json_t *plans = result == 0 ? plan_node(start, identity, layout, ranks) : NULL;
    free(ranks);
    return plans;
}

static int get_plan(struct start *start, struct peers *peers, const struct identity *identity,
                    json_t *contact, struct node_plan *plan, struct error *err)
{
    struct node_group *group = &peers->group;
    json_t *own = introduce(start, &peers->keeper, contact, err);
    json_t *messages = own ? node_group_gather(group, own, "to describe itself", err) : NULL;
    json_t *plans =
        messages && group->leads ? lead(start, identity, &peers->layout, messages, err) : NULL;

    if (!messages || (group->leads && !plans))
        return -1;
    json_decref(messages);
    own = node_group_scatter(group, plans, err);
    return own ? schema_parse(node_plan_fields, own, plan, err) : -1;
}

static int (*const bindings[])(const json_t *, struct error *) = {place_apply_cpus,
                                                                  place_apply_memory};

/* On the calling thread, so as to warn of what the kernel refuses. */
static void try_binding(struct start *start, const struct node_plan *plan)
{
    struct error refusal;

    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        if (bindings[i](plan->placement, &refusal) < 0) {
            start->binding_refused = true;
            start_warn(start, "%s", refusal.text);
        }
    }
    if (!start->options->place.bind_only && place_raise_memlock(&refusal) < 0)
        start_warn(start, "%s", refusal.text);
}

int node_meet(struct start *start, struct peers *peers, const struct identity *identity,
              json_t *contact, struct node_plan *plan, struct error *err)
{
    const struct launch *launch = start->launch;
    long task_pid = launch->launcher == LAUNCHER_SRUN
                        ? env_number(&start->inherited->env, "SLURM_TASK_PID")
                        : -1;

    if (inherited_check_files(start->inherited, identity->local_size, err) < 0 ||
        node_group_open(&peers->group, identity, &start->deadline, task_pid, launch->unheard, err) <
            0 ||
        get_plan(start, peers, identity, contact, plan, err) < 0)
        return -1;
    if (plan->fault && !start->fault.status)
        error_set(&start->fault, STATUS_FAILED, "%s", plan->fault);
    for (size_t i = 0; i < json_array_size(plan->warnings); i++)
        start_warn(start, "%s", json_string_value(json_array_get(plan->warnings, i)));
    /* This fault replaces any other, since it explains any complaint of the plan's too. */
    if (start->per_node && identity->local_size > 1)
        (void)launchers_refuse(start->options, launch->launcher == LAUNCHER_RANKUP,
                               identity->local_size, plan->nodes, &start->fault);
    if (!start->fault.status && !start->options->explain)
        try_binding(start, plan);
    return start_check_rank_0(start, identity, err);
}

void node_bind(const struct start *start, const struct node_plan *plan)
{
    struct error refusal;

    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        if (bindings[i](plan->placement, &refusal) < 0 && !start->binding_refused)
            log_message("warning: %s", refusal.text);
    }
}
