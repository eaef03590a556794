/* A rank's connection has as its number the key that it waits for, or -1; its note is its local
 * rank. */
#include "agent/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/finder.h"
#include "agent/pmi.h"
#include "agent/root.h"
#include "net/local.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/json.h"
#include "util/thread.h"

struct agent {
    const struct agent_config *config;
    int listener, joined;
    struct trigger accept, found;
    struct conns ranks;
    json_t *rank_numbers; /* by local rank */
    bool has_parent, has_aborted_here;

    struct thread thread;
    struct finder finder;
    struct root root;  /* if finder.is_root */
    struct conns link; /* to the root, if not */
    bool is_linked, has_sent_node, has_sent_full;

    json_t *records[AGENT_KEYS];
    json_t *fault, *abort, *exit; /* messages for ranks that come later */
};

static void send_up(struct agent *agent, const struct agent_message *message)
{
    if (agent->finder.is_root)
        root_take(&agent->root, message);
    else
        conns_send_all(&agent->link, agent_pack(message));
}

static void answer_get(struct agent *agent, struct conn *rank)
{
    int key = rank->number;

    if (key < 0 || (!agent->records[key] && !agent->fault))
        return;
    rank->number = -1;
    conn_send(rank, json_incref(agent->records[key] ? agent->records[key] : agent->fault));
}

/* Nodes that have only an endpoint in common have no console in common either. */
static void take_abort(struct agent *agent, struct agent_message message)
{
    if (agent->abort)
        return;
    message.failure.speaks = false;
    agent->abort = agent_pack(&message);
    message.failure.speaks = agent->config->kind == MEET_AT_ENDPOINT && !agent->has_aborted_here;
    for (struct conn *rank = agent->ranks.last; rank; rank = rank->previous) {
        pid_t pid = local_peer(rank->channel.fd);
        conn_send(rank, agent_pack(&message));
        message.failure.speaks = false;
        /* A rank that is stopped would never read it, and its step would never end. */
        if (pid > 0)
            (void)kill(pid, SIGCONT);
    }
}

static void deliver(void *context, const struct agent_message *message)
{
    struct agent *agent = context;

    if (message->type == AGENT_PUT && !agent->records[message->record.key])
        agent->records[message->record.key] = agent_pack(message);
    if (message->type == AGENT_FAULT && !agent->fault)
        agent->fault = agent_pack(message);
    if (message->type == AGENT_ABORT)
        take_abort(agent, *message);
    if (message->type == AGENT_EXIT && !agent->exit) {
        agent->exit = agent_pack(message);
        conns_send_all(&agent->ranks, json_incref(agent->exit));
    }
    for (struct conn *rank = agent->ranks.first; rank; rank = rank->next)
        answer_get(agent, rank);
}

static void deliver_fault(struct agent *agent, const struct error *fault)
{
    deliver(agent,
            &(struct agent_message){AGENT_FAULT, .failure = {fault->status, .text = fault->text}});
}

/* Tells the root what has become known. */
static void report(struct agent *agent)
{
    const struct agent_config *config = agent->config;
    /* The parent of -n ends its ranks itself. */
    bool is_full = agent->has_parent || agent->joined == config->own.count;
    struct agent_message node = {AGENT_NODE, .node = config->own};

    if (!agent->is_linked || agent->has_sent_full || (config->asks_ranks && !is_full) ||
        (!agent->joined && !agent->has_parent))
        return;
    node.node.ranks = config->asks_ranks ? agent->rank_numbers : node.node.ranks;
    if (!agent->has_sent_node)
        send_up(agent, &node);
    agent->has_sent_node = true;
    agent->has_sent_full = is_full;
    if (is_full)
        send_up(agent, &(struct agent_message){.type = AGENT_FULL});
}

static bool join(struct agent *agent, struct conn *rank, int local_rank, int number)
{
    if (rank->note ||
        (local_rank >= 0 && !json_is_null(json_array_get(agent->rank_numbers, (size_t)local_rank))))
        return false;
    rank->note = json_integer(local_rank);
    agent->has_parent |= local_rank < 0;
    if (local_rank >= 0) {
        (void)json_array_set_new(agent->rank_numbers, (size_t)local_rank, json_integer(number));
        agent->joined++;
    }
    /* The name is free again for a later rankup in the same tasks. */
    if (agent->joined == agent->config->own.count) {
        trigger_cancel(&agent->accept);
        fd_close(&agent->listener);
    }
    report(agent);
    return true;
}

static void name_root(const struct agent_config *config, struct text *text)
{
    if (config->kind == MEET_AT_ENDPOINT)
        text_add(text, "a node to serve %s, %s port %d", config->torchrun->option,
                 config->torchrun->host, config->torchrun->port);
    else if (config->kind == MEET_IN_STEP)
        text_add(text, "node %s", config->hosts.items[0]);
    else
        text_add(text, "rank 0's node");
}

/* Without the root nobody knows who else is there, so a few nodes speak: 1, 8, 64 and so on. */
static bool speaks_without_root(const struct agent_config *config)
{
    size_t node = 0;

    while (node < config->hosts.count && strcmp(config->hosts.items[node], config->own.host) != 0)
        node++;
    while (node && node % 8 == 0)
        node /= 8;
    return node <= 1;
}

/* Gives whether this node is the one to tell of it. */
static bool describe_wait(struct agent *agent, struct text *awaited, struct text *advice)
{
    const struct agent_config *config = agent->config;
    bool is_endpoint = config->kind == MEET_AT_ENDPOINT;
    char obstacle[sizeof(agent->finder.obstacle)];

    if (config->asks_ranks && agent->joined < config->own.count) {
        text_add(awaited, "%d of the tasks on %s to start rankup",
                 config->own.count - agent->joined, config->own.host);
        text_add(advice, LATE_ADVICE);
        return true;
    }
    if (!agent->is_linked) {
        finder_copy_obstacle(&agent->finder, obstacle, sizeof(obstacle));
        name_root(config, awaited);
        text_add(awaited, " (%s)", obstacle);
        text_add(advice, "%s",
                 is_endpoint
                     ? "start rankup-torchrun on that host too, or correct the option. A node "
                       "cannot join a job that has started"
                     : LATE_ADVICE "; if they run, check for a firewall between the nodes");
        return speaks_without_root(config);
    }
    if (agent->finder.is_root)
        roster_name_missing(&agent->root.roster, awaited);
    else
        text_add(awaited, "the job's other nodes");
    text_add(advice, "%s",
             is_endpoint
                 ? "start rankup-torchrun on each, with the same endpoint and --rdzv-id, or "
                   "lower --nnodes"
                 : LATE_ADVICE);
    if (agent->root.refusal.status)
        text_add(advice, "; %s", agent->root.refusal.text);
    return agent->finder.is_root || is_endpoint;
}

static void answer_question(struct agent *agent, struct conn *rank)
{
    struct text awaited = {0}, advice = {0};
    struct conn *speaker = agent->ranks.first;

    while (speaker && speaker->number < 0)
        speaker = speaker->next;
    bool speaks = describe_wait(agent, &awaited, &advice) && rank == speaker;
    conn_send(rank,
              agent_pack(&(struct agent_message){
                  AGENT_WAITING, .waiting = {text_view(&awaited), text_view(&advice), speaks}}));
    text_free(&awaited);
    text_free(&advice);
}

static bool handle_rank(void *context, struct conn *rank, json_t *json)
{
    struct agent *agent = context;
    struct agent_message message;
    struct error malformed;

    if (agent_parse(json, &message, &malformed) < 0)
        return false;
    switch (message.type) {
    case AGENT_JOIN:
        return join(agent, rank, message.join.local_rank, message.join.rank);
    case AGENT_GET:
        rank->number = message.record.key;
        answer_get(agent, rank);
        return true;
    case AGENT_ASK:
        answer_question(agent, rank);
        return true;
    case AGENT_ABORT:
    case AGENT_PUT:
        agent->has_aborted_here |= message.type == AGENT_ABORT;
        deliver(agent, &message);
        if (agent->is_linked)
            send_up(agent, &message);
        return true;
    default:
        return false;
    }
}

/* Later, the node's other ranks notice it themselves. */
static void lose_rank(void *context, struct conn *rank, const char *why)
{
    struct agent *agent = context;
    json_int_t local = rank->note ? json_integer_value(rank->note) : -1;
    struct error fault;

    (void)why;
    if (local < 0 || agent->records[KEY_LAYOUT] || agent->abort)
        return;
    error_set(&fault, STATUS_DEADLINE,
              "rank %d on %s died during start-up; look for its error above, or for an "
              "out-of-memory kill",
              (int)json_integer_value(json_array_get(agent->rank_numbers, (size_t)local)),
              agent->config->own.host);
    deliver_fault(agent, &fault);
}

static void accept_rank(void *context)
{
    struct agent *agent = context;
    struct error ignored;
    int fd = local_accept(agent->listener, &ignored);
    struct conn *rank = fd < 0 ? NULL : conns_add(&agent->ranks, fd);

    if (rank && agent->abort)
        conn_send(rank, json_incref(agent->abort));
    if (rank && agent->exit)
        conn_send(rank, json_incref(agent->exit));
}

static bool handle_root(void *context, struct conn *link, json_t *json)
{
    struct agent_message message;
    struct error malformed;

    (void)link;
    if (agent_parse(json, &message, &malformed) < 0)
        return false;
    deliver(context, &message);
    return true;
}

static void lose_root(void *context, struct conn *link, const char *why)
{
    struct agent *agent = context;
    struct text root = {0};
    struct error fault;

    (void)link;
    if (agent->config->kind == MEET_AT_ENDPOINT)
        text_add(&root, "the node at %s", agent->config->torchrun->host);
    else
        name_root(agent->config, &root);
    error_set(&fault, STATUS_DEADLINE,
              "%s was lost during start-up (%s); look for errors from there", text_view(&root),
              why);
    deliver_fault(agent, &fault);
    text_free(&root);
}

static void link_up(struct agent *agent)
{
    const struct finder *finder = &agent->finder;
    struct agent_message abort;
    struct error malformed;

    agent->is_linked = true;
    agent->root = (struct root){agent->config, &finder->prover, finder->fd,
                                finder->port,  deliver,         .context = agent};
    if (finder->is_root)
        root_open(&agent->root);
    else
        (void)conns_add(&agent->link, finder->fd);
    if (agent->abort && agent_parse(agent->abort, &abort, &malformed) == 0)
        send_up(agent, &abort);
    report(agent);
}

static void take_result(void *context)
{
    struct agent *agent = context;

    trigger_cancel(&agent->found);
    thread_finish(&agent->thread);
    if (agent->finder.fd >= 0)
        link_up(agent);
    else
        deliver_fault(agent, &agent->finder.fault);
}

/* The parent of -n stays connected for as long as the job runs. */
static bool has_work(const struct agent *agent)
{
    return agent->ranks.count > (agent->has_parent && agent->joined == agent->config->own.count);
}

static void serve(const struct agent_config *config, int listener)
{
    /* Static, since the finder's thread may still run at the end. */
    static struct agent agent;
    struct error err;

    agent = (struct agent){
        .config = config,
        .listener = listener,
        .accept = {.call = accept_rank, .context = &agent},
        .found = {.call = take_result, .context = &agent},
        .ranks = {.handle = handle_rank, .lose = lose_rank, .context = &agent},
        .rank_numbers = json_array(),
        .finder = {.config = config, .fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER},
        .link = {.handle = handle_root, .lose = lose_root, .context = &agent},
    };
    for (int local = 0; local < config->own.count; local++)
        (void)json_array_append_new(agent.rank_numbers, json_null());
    if (loop_open(&err) < 0)
        return;
    trigger_on_input(&agent.accept, listener);
    accept_rank(&agent);
    if (config->kind == MEET_ALONE) {
        agent.finder.is_root = true;
        link_up(&agent);
    } else if (thread_start(&agent.thread, finder_run, &agent.finder, &err) == 0) {
        trigger_on_input(&agent.found, agent.thread.done);
    } else {
        deliver_fault(&agent, &err);
    }
    while (has_work(&agent) && loop_turn(NEVER, &err) == 0)
        continue;
    trigger_cancel(&agent.accept);
    trigger_cancel(&agent.found);
    fd_close(&agent.listener);
    if (agent.is_linked && agent.finder.is_root)
        root_close(&agent.root);
    conns_close(&agent.link);
    conns_close(&agent.ranks);
    conns_flush();
}

/* It keeps none of the job's pipes, and takes no signal but TERM. Its ranks notice its end. */
static void agent_main(const struct agent_config *config, int listener, int engine_pmi_fd)
{
    const int kept[] = {listener, engine_pmi_fd, engine_pmi_fd < 0 ? -1 : config->pmi_fd};
    int null = open("/dev/null", O_RDWR);
    sigset_t blocked;

    sigfillset(&blocked);
    sigdelset(&blocked, SIGTERM);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        (void)dup2(null, fd);
    if (fork() != 0 || setsid() < 0 || fd_close_others(kept, COUNT_OF(kept)) < 0 ||
        sigprocmask(SIG_SETMASK, &blocked, NULL) < 0 || signal(SIGCHLD, SIG_DFL) == SIG_ERR)
        return;
    (void)prctl(PR_SET_NAME, "rankup-agent");
    serve(config, listener);
    if (engine_pmi_fd >= 0)
        pmi_relay(config->pmi_fd, engine_pmi_fd);
}

int agent_start(const struct agent_config *config, int listener, struct error *err)
{
    int pair[2] = {-1, -1};
    bool relays = config->kind == MEET_BY_PMI;
    pid_t pid = relays && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0 ? -1 : fork();

    if (pid == 0) {
        agent_main(config, listener, pair[1]);
        _exit(0);
    }
    int result =
        pid < 0 || (relays && dup2(pair[0], config->pmi_fd) < 0)
            ? fail(err, "cannot start the agent: %s; check ulimit -n and -u", strerror(errno))
            : 0;
    /* That child only forks. */
    while (pid > 0 && waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    fd_close(&pair[0]);
    fd_close(&pair[1]);
    fd_close(&listener);
    return result;
}
