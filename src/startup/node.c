/* The first round on a node: who is here, and where each rank is to run. */

#include <unistd.h>

#include "engine/python.h"
#include "proc/process.h"
#include "startup/start.h"
#include "util/json.h"

/* The leader plans with its own options, so the others' must be the same. */
static json_t *pack_plan_options(const struct start *start)
{
    const struct place_options *place = &start->options->place;

    return json_pack("[iiiibbb]", place->bind, place->membind, place->visible, place->gpus_per_rank,
                     place->share_gpus, start->rank_info.per_node, place->topology != NULL);
}

static int check_plan_options(const struct start *start, const json_t *messages, struct error *err)
{
    const json_t *first = json_object_get(json_array_get(messages, 0), "options");

    for (int local = 1; local < start->job.local_size; local++) {
        if (!json_equal(first, json_object_get(json_array_get(messages, (size_t)local), "options")))
            return fail(err,
                        "ranks %d and %d have different options for binding, GPUs or --per-node; "
                        "give all ranks of a node the same",
                        start->job.local_ranks[0], start->job.local_ranks[local]);
    }
    return 0;
}

static json_t *introduce(const struct start *start, struct error *err)
{
    struct process self;

    if (!process_find(getpid(), &self)) {
        error_set(err, STATUS_FAILED,
                  "cannot find this process in /proc; mount a /proc that "
                  "belongs to this PID namespace");
        return NULL;
    }
    json_t *task = place_describe_task(&start->env, start->launch->launcher == LAUNCHER_SRUN, err);
    if (!task)
        return NULL;
    return allocated(json_pack("{s[iI]sososO?ss?}", "process", self.pid, (json_int_t)self.born,
                               "task", task, "options", pack_plan_options(start), "contact",
                               start->contact, "keeper",
                               start->keeper.channel.fd >= 0 ? start->keeper.name : NULL),
                     err);
}

/* The value of key in each message. */
static json_t *pluck(const json_t *messages, const char *key)
{
    json_t *values = json_array();

    for (size_t i = 0; values && i < json_array_size(messages); i++) {
        if (json_array_append(values, json_object_get(json_array_get(messages, i), key)) < 0) {
            json_decref(values);
            values = NULL;
        }
    }
    return values;
}

static void list_cuda_runtimes(const struct place_request *request, struct strlist *paths)
{
    const struct start *start = request->context;
    const char *name = start->options->command[0];
    struct command command = {0};
    struct python python;
    struct error told_later;

    if (name)
        (void)command_find(name, &start->env, &command, &told_later);
    python_find(&command, &start->env, &python);
    python_list_cuda_runtimes(&python, &start->env, paths);
    python_free(&python);
    command_free(&command);
}

static json_t *plan_node(struct start *start, const json_t *messages, struct error *err)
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
        .per_node = start->rank_info.per_node,
        .job_nodes = start->layout.nodes,
        .job_size = start->job.size,
    };
    json_t *tasks = allocated(pluck(messages, "task"), err);

    deadline_block(&start->deadline, "the node's topology to be read", FILE_ADVICE);
    json_t *plan = tasks ? place_plan_node(&request, tasks, err) : NULL;
    deadline_unblock(&start->deadline);
    json_decref(tasks);
    return plan;
}

/* Where the launcher does not tell the local rank, each rank has started a keeper. */
static int find_keeper_owner(const json_t *messages)
{
    for (size_t local = 0; local < json_array_size(messages); local++) {
        if (string_in(json_array_get(messages, local), "keeper"))
            return (int)local;
    }
    return 0;
}

/*
 * If all ranks got the whole plan, its cost would grow with the square of their number. The first
 * rank speaks for the node, and it or the owner briefs the keeper. Takes the reference to
 * placement.
 */
static json_t *share_out(json_t *placement, const json_t *messages, int owner)
{
    json_t *each = json_array();

    for (size_t local = 0; each && local < json_array_size(messages); local++) {
        json_t *own = json_array_get(json_object_get(placement, "ranks"), local);
        json_t *share = local == 0 || local == (size_t)owner
                            ? json_pack("{sO?sO?so}", "own", own, "placement", placement,
                                        "processes", pluck(messages, "process"))
                            : json_pack("{sO?}", "own", own);
        if (json_array_append_new(each, share) < 0) {
            json_decref(each);
            each = NULL;
        }
    }
    json_decref(placement);
    return each;
}

static json_t *decide(const json_t *messages, void *context, struct error *err)
{
    struct start *start = context;
    struct error fault = {0};
    int owner = find_keeper_owner(messages), fewest = 0, most = 0;

    deadline_block(&start->deadline, "the PMIx server to give the node map", PMIX_ADVICE);
    if (!start->node_only && (job_read_layout(&start->job, &start->layout, err) < 0 ||
                              layout_count_extremes(&start->layout, &fewest, &most, err) < 0))
        return NULL;
    int node = start->node_only ? 0 : start->layout.node_of[start->job.rank];
    int runs = start->layout.nodes > 1
                   ? job_count_earlier_runs(&start->job, start->layout.first_rank[!node])
                   : 0;
    if (node == 0 && !start->contact)
        start->contact = json_incref(json_object_get(json_array_get(messages, 0), "contact"));
    json_t *placement =
        check_plan_options(start, messages, &fault) < 0 ? NULL : plan_node(start, messages, &fault);
    const char *fault_text = placement ? "" : fault.text;
    return allocated(
        json_pack("{sisisiss?sisisisoss}", "fewest", fewest, "most", most, "keeper_owner", owner,
                  "keeper_name", string_in(json_array_get(messages, (size_t)owner), "keeper"),
                  "node_rank", node, "nodes", start->layout.nodes, "earlier_runs", runs, "each",
                  share_out(placement, messages, owner), "fault", fault_text),
        err);
}

static int read_plan(struct start *start, struct error *err)
{
    const struct job *job = &start->job;
    struct rank_info *rank_info = &start->rank_info;
    const char *fault_text;
    json_t *own;

    if (message_unpack(start->plan, err, "{sisisisoss}", "earlier_runs", &start->job.earlier_runs,
                       "node_rank", &rank_info->node_rank, "nodes", &rank_info->nodes, "own", &own,
                       "fault", &fault_text) < 0)
        return -1;

    rank_info->rank = job->rank;
    rank_info->world_size = job->size;
    rank_info->local_rank = job->local_rank;
    rank_info->local_world_size = job->local_size;
    rank_info->placement = json_is_null(own) ? NULL : own;
    if (!rank_info->placement) {
        struct error fault;
        error_set(&fault, STATUS_FAILED, "%s", fault_text);
        start_fault(start, &fault);
    }
    const json_t *warnings = json_object_get(json_object_get(start->plan, "placement"), "warnings");
    for (size_t i = 0; job->local_rank == 0 && i < json_array_size(warnings); i++)
        start_warn(start, json_string_value(json_array_get(warnings, i)));
    return 0;
}

int node_meet(struct start *start, struct error *err)
{
    bool srun = start->launch->launcher == LAUNCHER_SRUN;
    long task_pid = srun ? env_number(&start->inherited->env, "SLURM_TASK_PID") : -1;

    if (inherited_check_files(start->inherited, start->job.local_size, err) < 0 ||
        node_group_open(&start->node_group, &start->job, &start->deadline, task_pid,
                        start->launch->unheard, err) < 0)
        return -1;
    json_t *introduction = introduce(start, err);
    if (introduction)
        start->plan = node_group_round(&start->node_group, introduction, "to describe itself",
                                       decide, start, err);
    return start->plan ? read_plan(start, err) : -1;
}

void node_try_binding(struct start *start)
{
    int (*const parts[])(const json_t *, struct error *) = {place_apply_cpus, place_apply_memory};
    struct error refusal;

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i](start->rank_info.placement, &refusal) < 0) {
            start->binding_refused = true;
            start_warn(start, refusal.text);
        }
    }
    if (!start->options->place.bind_only && place_raise_memlock(&refusal) < 0)
        start_warn(start, refusal.text);
}
