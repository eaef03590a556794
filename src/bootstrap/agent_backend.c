#include "bootstrap/agent_backend.h"

#include <errno.h>
#include <string.h>

#include "agent/agent.h"
#include "agent/pmi.h"
#include "bootstrap/agent_client.h"
#include "bootstrap/meeting.h"
#include "keeper/slurm.h"
#include "net/local.h"
#include "util/file.h"
#include "util/number.h"

enum {
    ANSWER_TIMEOUT = SECOND,
    /* For tasks that are about to start rankup, before the launcher is asked to end the rest. */
    ABORT_LINGER = 2 * SECOND,
};

static struct agent_layout layout_got;
static const struct launch *launcher;
static struct agent_config config_made;

static bool applies(const struct launch *launch, bool node_only)
{
    return !node_only && !launch->has_pmix && launch_can_meet(launch);
}

/* Under mpiexec only the first task of a node starts it, since it needs that task's PMI socket. */
static int connect_agent(const char *job, const struct agent_config *config,
                         struct deadline *deadline, struct error *err)
{
    char name[JOB_NAME_MAX + HOST_MAX + 16];
    int64_t give_up = deadline_begin(deadline, SLACK_NODE);

    (void)format_into(name, sizeof(name), "agent %s %s", job, launcher->host);
    for (int64_t began = clock_now();;
         sleep_until(clock_now() + earlier(1 + (clock_now() - began) / 10, SECOND))) {
        int listener = config ? local_claim(name, err) : -1;
        if (config && listener < 0 && errno != EADDRINUSE)
            return -1;
        int fd = local_connect(name, err);
        if (listener >= 0 && fd >= 0 && agent_start(config, listener, err) < 0)
            fd_close(&fd);
        if (listener >= 0 || fd >= 0 || (errno != ECONNREFUSED && errno != EAGAIN))
            return fd;
        if (launcher->hosted)
            return fail_with(err, STATUS_DEADLINE,
                             "the node's agent is gone; look for errors above");
        if (clock_now() >= give_up)
            return deadline_give_up(deadline, "this node's first task to start rankup", LATE_ADVICE,
                                    err);
    }
}

struct wait {
    struct deadline *deadline;
    const struct exchange *exchange; /* NULL while the layout is awaited */
    struct text awaited, advice;
    bool speaks;
};

/* Gives 1 with the value, 0 at until or with the agent's word on the wait, or -1. */
static int receive(struct wait *wait, int64_t until, json_t **value, struct error *err)
{
    const struct exchange *exchange = wait->exchange;
    struct agent_message message;
    int got;

    while ((got = agent_client_take(&message, err)) == 0 && clock_now() < until) {
        if ((exchange ? exchange->wait(exchange->context, agent_client_flag(), until, err)
                      : poll_one(agent_client_flag(), POLLIN, until, err)) < 0)
            return -1;
    }
    if (got <= 0)
        return got;
    if (message.type == AGENT_FAULT) {
        if (exchange)
            deadline_take_turn(exchange->node);
        return fail_with(err, message.failure.status, "%s", message.failure.text);
    }
    if (message.type == AGENT_WAITING) {
        text_free(&wait->awaited);
        text_free(&wait->advice);
        text_add(&wait->awaited, "%s", message.waiting.awaited);
        text_add(&wait->advice, "%s", message.waiting.advice);
        wait->speaks = message.waiting.speaks;
    }
    *value = message.type == AGENT_PUT ? message.record.value : NULL;
    return *value != NULL;
}

static int await(struct wait *wait, enum agent_key key, json_t **value, struct error *err)
{
    struct deadline *deadline = wait->deadline;
    int64_t first_turn = deadline_begin(deadline, SLACK_JOB);
    int64_t last_turn = deadline_begin(deadline, SLACK_BYSTANDER);
    int got = agent_client_send(&(struct agent_message){AGENT_GET, .record.key = (int)key}, err);

    while (got == 0) {
        int64_t until =
            clock_now() < first_turn ? earlier(first_turn, deadline->next_notice) : last_turn;
        if ((got = receive(wait, until, value, err)) != 0 || clock_now() < until)
            continue;
        if (key == KEY_LAYOUT &&
            (agent_client_send(&(struct agent_message){.type = AGENT_ASK}, err) < 0 ||
             (got = receive(wait, clock_now() + ANSWER_TIMEOUT, value, err)) != 0))
            return got > 0 ? 0 : -1;
        if (until == last_turn || (until == first_turn && wait->speaks))
            return deadline_give_up(deadline, text_view(&wait->awaited), text_view(&wait->advice),
                                    err);
        if (deadline_notice_due(deadline) && wait->speaks && !agent_client_is_aborted())
            deadline_notice(deadline, text_view(&wait->awaited));
    }
    return got > 0 ? 0 : -1;
}

static int get(struct wait *wait, enum agent_key key, json_t **value, struct error *err)
{
    int result = await(wait, key, value, err);

    text_free(&wait->awaited);
    text_free(&wait->advice);
    return result;
}

static int get_layout(struct deadline *deadline, struct error *err)
{
    struct wait wait = {.deadline = deadline};
    json_t *value;

    if (layout_got.hosts)
        return 0;
    text_add(&wait.awaited, "the node's agent");
    text_add(&wait.advice, "it is stopped, or munged does not answer");
    return get(&wait, KEY_LAYOUT, &value, err) < 0
               ? -1
               : schema_parse(agent_layout_fields, value, &layout_got, err);
}

static int node_of(size_t rank)
{
    return (int)json_integer_value(json_array_get(layout_got.node_of, rank));
}

static int take_ranks_of_layout(struct deadline *deadline, struct identity *identity,
                                struct error *err)
{
    if (get_layout(deadline, err) < 0)
        return -1;
    identity->size = (int)json_array_size(layout_got.node_of);
    identity->is_one_machine = layout_got.is_one_machine;
    for (int rank = 0; rank < identity->size && identity->local_size < LOCAL_RANKS_MAX; rank++) {
        if (node_of((size_t)rank) == layout_got.own_node)
            identity->local_ranks[identity->local_size++] = rank;
    }
    return 0;
}

/* A step's variables tell them, so that its ranks can meet on the node while the nodes link up. */
static void take_ranks_of_step(const struct agent_config *config, struct identity *identity)
{
    identity->size = config->size;
    identity->local_size = config->own.count;
    for (int local = 0; local < identity->local_size; local++)
        identity->local_ranks[local] =
            (int)json_integer_value(json_array_get(config->own.ranks, (size_t)local));
}

static int join(const struct launch *launch, const struct options *options,
                struct deadline *deadline, struct identity *identity, struct error *err)
{
    bool of_step = launch->launcher == LAUNCHER_SRUN;
    bool may_start = of_step || (!launch->hosted && launch->local_rank == 0);

    launcher = launch;
    memcpy(identity->host, launch->host, sizeof(identity->host));
    /* A step's is that of PMIx, so that ranks with and without it meet, and can say so. */
    (void)format_into(identity->job, sizeof(identity->job), "%s",
                      of_step ? launch->step_name : launch->name);
    identity->rank = launch->rank;
    if (launch->local_tasks > LOCAL_RANKS_MAX)
        return fail(err, "a node may have %d ranks at most; use more nodes", LOCAL_RANKS_MAX);
    if (may_start && meeting_of_ranks(launch, options, &config_made, err) < 0)
        return -1;
    int fd = connect_agent(identity->job, may_start ? &config_made : NULL, deadline, err);
    if (fd < 0 || agent_client_open(fd, launch->local_rank, launch->rank, err) < 0)
        return -1;
    identity->can_abort = true;
    if (of_step)
        take_ranks_of_step(&config_made, identity);
    else if (take_ranks_of_layout(deadline, identity, err) < 0)
        return -1;
    identity->local_rank = launch->local_rank;
    if (identity->local_rank >= identity->local_size ||
        identity->local_ranks[identity->local_rank] != identity->rank)
        return fail(err, "the launcher's variables disagree on rank %d; unset those of another job",
                    identity->rank);
    return 0;
}

int agent_backend_join_nodes(const struct launch *launch, const struct options *options, int count,
                             const struct error *fault, struct deadline *deadline,
                             struct identity *identity, struct error *err)
{
    launcher = launch;
    deadline_block(deadline, "the name service", "check this node's resolver");
    if (random_hex(identity->job, AGENT_TOKEN_SIZE, err) < 0 ||
        meeting_of_nodes(launch, options, count, &config_made, err) < 0)
        return -1;
    if (count < 0)
        config_made.own.fault = fault->text;
    int fd = connect_agent(identity->job, &config_made, deadline, err);
    if (fd < 0 || agent_client_open(fd, -1, 0, err) < 0)
        return -1;
    identity->can_abort = true;
    if (take_ranks_of_layout(deadline, identity, err) < 0)
        return -1;
    agent_client_close(false);
    return 0;
}

static int read_layout(const struct identity *identity, struct deadline *deadline,
                       struct layout *layout, struct error *err)
{
    if (get_layout(deadline, err) < 0)
        return -1;
    /* Two nodes may have one host's name. */
    layout_init(layout, identity->size);
    layout->own_node = layout_got.own_node;
    layout->is_one_machine = identity->is_one_machine;
    layout->nodes = (int)json_array_size(layout_got.hosts);
    for (int node = 0; node < layout->nodes; node++)
        strlist_add(&layout->hosts, "%s",
                    json_string_value(json_array_get(layout_got.hosts, (size_t)node)));
    for (; layout->ranks < identity->size; layout->ranks++)
        layout->node_of[layout->ranks] = node_of((size_t)layout->ranks);
    return 0;
}

static int put(enum agent_key key, json_t *value, struct error *err)
{
    return agent_client_send(&(struct agent_message){AGENT_PUT, .record = {(int)key, value}}, err);
}

static int get_of_rank_0(const struct exchange *exchange, enum agent_key key, json_t **value,
                         struct error *err)
{
    struct wait wait = {exchange->deadline, exchange,
                        .speaks = exchange->layout && exchange->node == 1};
    json_t *first = json_pack("[i]", 0);

    text_add(&wait.awaited, "%s", exchange->layout ? "node " : "rank 0");
    if (exchange->layout)
        layout_describe(exchange->layout, first, &wait.awaited);
    text_add(&wait.advice, LATE_ADVICE);
    json_decref(first);
    return get(&wait, key, value, err);
}

static int publish(struct exchange *exchange, struct error *err)
{
    return exchange->nodes > 1 ? put(KEY_CONTACT, exchange->contact, err) : 0;
}

static int look_up(struct exchange *exchange, struct error *err)
{
    if (exchange->identity->rank == 0)
        return put(KEY_JOB_INFO, exchange->job_info, err);
    return exchange->layout && exchange->node > 0
               ? get_of_rank_0(exchange, KEY_CONTACT, &exchange->contact, err)
               : 0;
}

static int fence(struct exchange *exchange, struct error *err)
{
    (void)exchange, (void)err;
    return 0;
}

static int fetch(struct exchange *exchange, struct error *err)
{
    return get_of_rank_0(exchange, KEY_JOB_INFO, &exchange->job_info, err);
}

static int leave(struct deadline *deadline, struct error *err)
{
    (void)deadline, (void)err;
    agent_client_close(true);
    return 0;
}

/* The agents end the ranks that have joined them. Only the launcher can end any other task. */
static void abort_job(const struct error *reason)
{
    struct error told;

    error_set(&told, reason->status, "%s: %s", launcher->host, reason->text);
    if (agent_client_abort(&told, clock_now() + ABORT_LINGER))
        return;
    if (config_made.hosts.count && launcher->may_abort)
        slurm_end_step(launcher->step_name + strlen(SLURM_NAMESPACE));
    else if (launcher->launcher == LAUNCHER_OTHER && !launcher->has_pmix &&
             config_made.kind != MEET_AT_ENDPOINT)
        pmi_abort(launcher->pmi_fd, reason->status);
}

const struct backend backend_agent = {
    .name = "rankup's agent",
    .applies = applies,
    .join = join,
    .read_layout = read_layout,
    .publish = publish,
    .look_up = look_up,
    .fence = fence,
    .fetch = fetch,
    .leave = leave,
    .abort = abort_job,
    .is_aborted = agent_client_is_aborted,
};
