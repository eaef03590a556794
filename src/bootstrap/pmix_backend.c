/*
 * The leaders fetch rank 0's contact and come to the rendezvous before they enter the fence.
 * A fence cannot say whom it waits for. Worse, when it reaches a node whose tasks have all ended,
 * Slurm's PMIx server blocks for half a minute, and takes no abort in that time.
 * Where the contact cannot be fetched directly, the fence comes first, and carries that too.
 */
#include "bootstrap/pmix_backend.h"

#include <stdlib.h>

#include "bootstrap/pmix_client.h"
#include "util/memory.h"

#define STALL_ADVICE                                                                               \
    "it stalls for half a minute when all tasks of another node have ended, so look for errors "   \
    "above, and then in slurmd's log"
#define FENCE_ADVICE "look for errors above, and in slurmd's log on the job's nodes"

enum { TURN = 3 * SECOND / 10 };

static bool applies(const struct launch *launch, bool node_only)
{
    return launch->has_pmix && !node_only;
}

static int join(const struct launch *launch, const struct options *options,
                struct deadline *deadline, struct identity *identity, struct error *err)
{
    (void)options;
    deadline_block(deadline, "the PMIx server to answer", STALL_ADVICE);
    if (client_join(launch->host, identity, err) < 0)
        return -1;
    deadline_unblock(deadline);
    if (identity->rank != launch->rank ||
        (launch->launcher == LAUNCHER_SRUN && identity->size != launch->tasks))
        return fail(err,
                    "PMIx makes this rank %d of %d, and Slurm task %d of %d; unset the PMIX_* and "
                    "SLURM_* variables that come from another step",
                    identity->rank, identity->size, launch->rank, launch->tasks);
    return 0;
}

static int read_layout(const struct identity *identity, struct deadline *deadline,
                       struct layout *layout, struct error *err)
{
    deadline_block(deadline, "the PMIx server to give the node map", STALL_ADVICE);
    if (client_read_layout(identity, layout, err) < 0)
        return -1;
    int remote = 0;
    while (remote < layout->ranks && layout->node_of[remote] == layout->own_node)
        remote++;
    layout->earlier_runs = remote < layout->ranks ? client_count_earlier_runs(remote) : 0;
    return 0;
}

struct wait {
    const char *awaited;
    const char *advice;
    bool speaks; /* this rank gives the notices, and is the first to give up */
};

/* For the end of the operation that the client has started. */
static int await(struct exchange *exchange, const struct wait *wait, struct error *err)
{
    struct deadline *deadline = exchange->deadline;
    enum slack slack = wait->speaks       ? SLACK_JOB
                       : exchange->layout ? SLACK_BYSTANDER
                                          : SLACK_FOLLOWER;
    int64_t give_up = deadline_begin(deadline, slack);
    int outcome;

    while ((outcome = client_result(err)) == 0 && clock_now() < give_up) {
        if (wait->speaks && deadline_notice_due(deadline))
            deadline_notice(deadline, wait->awaited);
        int64_t until = wait->speaks ? earlier(give_up, deadline->next_notice) : give_up;
        if (exchange->wait(exchange->context, client_result_flag(), until, err) < 0)
            return -1;
    }
    if (outcome > 0)
        return 0;
    if (exchange->node > 0 || !wait->speaks)
        deadline_take_turn(exchange->node);
    if (outcome == 0)
        return deadline_give_up(deadline, wait->awaited, wait->advice, err);
    return fail_with(err, err->status, "while waiting for %s, %s", wait->awaited, err->text);
}

static int put(struct exchange *exchange, enum record record, const json_t *json, struct error *err)
{
    char *text = json ? must_have(json_dumps(json, JSON_COMPACT)) : NULL;

    deadline_block(exchange->deadline, "the PMIx server to take this rank's record", STALL_ADVICE);
    int result = client_put(record, exchange->earlier_runs, text ? text : "{}", err);
    free(text);
    return result;
}

static int run_fence(struct exchange *exchange, const struct wait *wait, struct error *err)
{
    /* Every rank puts something: Slurm picks its algorithm by whether a node has data. */
    if (put(exchange, RECORD_FENCED, exchange->job_info, err) < 0 || client_start_fence(err) < 0)
        return -1;
    return await(exchange, wait, err);
}

/* Adds "node n1 (ranks 0-3)": either that node alone, or all but it. */
static void name_nodes(const struct layout *layout, int node, bool all_but, struct text *text)
{
    json_t *nodes = json_array();

    for (int i = 0; i < layout->nodes; i++) {
        if ((i == node) != all_but)
            (void)json_array_append_new(nodes, json_integer(i));
    }
    text_add(text, "%s ", json_array_size(nodes) > 1 ? "one or more of the nodes" : "node");
    layout_describe(layout, nodes, text);
    json_decref(nodes);
}

/*
 * On two nodes of a larger allocation, if both enter the step's first collecting fence at the same
 * moment, Slurm loses the messages of the next one, and the engine's MPI_Init hangs (in a third of
 * the runs on 22.05). Its servers each wait for the other to connect, as they compare a job's node
 * number with a step's. The nodes cannot agree on an order: they share nothing yet, and with fewer
 * nodes than TreeWidth, a fence without data waits for no other node. So they take turns by the
 * time of day, which keeps them apart however late either comes.
 */
static void await_turn(int node)
{
    int64_t round = 2L * TURN;

    sleep_until(clock_now() + round - (clock_wall() + (int64_t)node * TURN) % round);
}

/* Nobody knows who is missing from this fence, so two nodes speak in case one of them is. */
static int fence_first(struct exchange *exchange, struct error *err)
{
    struct text awaited = {0};

    if (exchange->layout)
        name_nodes(exchange->layout, exchange->node, true, &awaited);
    else
        text_add(&awaited, "the other nodes");
    const struct wait wait = {text_view(&awaited), LATE_ADVICE,
                              exchange->layout && exchange->node < 2};
    if (exchange->nodes == 2 && exchange->launch->launcher == LAUNCHER_SRUN)
        await_turn(exchange->node);
    int result = run_fence(exchange, &wait, err);
    text_free(&awaited);
    return result;
}

/* A server that has an earlier run's records does not wait for a new one to be committed. */
static bool fence_comes_first(const struct exchange *exchange)
{
    return exchange->nodes > 1 && (!exchange->launch->direct_get_works || exchange->earlier_runs);
}

static int publish(struct exchange *exchange, struct error *err)
{
    return exchange->nodes > 1 ? put(exchange, RECORD_CONTACT, exchange->contact, err) : 0;
}

/* Without rank 0 nobody knows who else is there, so a few nodes speak: 1, 8, 64 and so on. */
static bool speaks_without_rank_0(int node)
{
    while (node % 8 == 0)
        node /= 8;
    return node == 1;
}

static int look_up(struct exchange *exchange, struct error *err)
{
    struct text first = {0};

    if (fence_comes_first(exchange) && fence_first(exchange, err) < 0)
        return -1;
    if (!exchange->layout || exchange->node == 0)
        return 0;
    if (client_start_contact(exchange->earlier_runs, err) < 0)
        return -1;
    name_nodes(exchange->layout, 0, false, &first);
    const struct wait wait = {text_view(&first), LATE_ADVICE,
                              speaks_without_rank_0(exchange->node)};
    int result = await(exchange, &wait, err);
    exchange->contact = result == 0 ? json_loads(client_contact(), 0, NULL) : NULL;
    text_free(&first);
    return result;
}

static int fence(struct exchange *exchange, struct error *err)
{
    const struct wait wait = {"the PMIx fence", FENCE_ADVICE,
                              exchange->layout && exchange->node == 0};

    return fence_comes_first(exchange) ? 0 : run_fence(exchange, &wait, err);
}

static int fetch(struct exchange *exchange, struct error *err)
{
    deadline_block(exchange->deadline, "the PMIx server to give rank 0's record", STALL_ADVICE);
    char *record = client_get_fenced(0, exchange->earlier_runs, err);
    exchange->job_info = record ? json_loads(record, 0, NULL) : NULL;
    free(record);
    if (!exchange->job_info)
        return fail_with(
            err, STATUS_DEADLINE,
            "the PMIx fence ended without rank 0's record; look for its error above. If it lives, "
            "Slurm has lost the record, as it does with PMIxDirectConn=false or "
            "SLURM_PMIX_FENCE=tree; start with srun --mpi=none, and tell the admin");
    return 0;
}

static int leave(struct deadline *deadline, struct error *err)
{
    deadline_block(deadline, "the PMIx server to let this rank go", STALL_ADVICE);
    int result = client_leave(err);
    deadline_unblock(deadline);
    return result;
}

const struct backend backend_pmix = {
    .name = "PMIx",
    .applies = applies,
    .join = join,
    .read_layout = read_layout,
    .publish = publish,
    .look_up = look_up,
    .fence = fence,
    .fetch = fetch,
    .leave = leave,
    .abort = client_abort,
};
