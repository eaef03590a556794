#include "keeper/head.h"

#include <string.h>
#include <unistd.h>

#include "keeper/executor.h"
#include "keeper/kvs.h"
#include "keeper/log_queue.h"
#include "keeper/nccl_root.h"
#include "keeper/rendezvous.h"
#include "keeper/task_monitor.h"
#include "keeper/watchers.h"
#include "net/port.h"
#include "proto/consistency.h"
#include "store/store.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/json.h"
#include "util/log.h"

enum { OWN_FILES = 32, SPARE_FILES = 256, SEND_TIMEOUT = SECOND, STORE_NOTICE = MINUTE };

enum stage { FINDING_ROUTE, AWAITING_READY, RUNNING };

struct head {
    struct keeper_config *config;
    enum stage stage;
    struct task_monitor task_monitor;
    struct auth auth;
    struct rendezvous rendezvous;
    int route; /* the one that the root listens on */
    struct nccl_root nccl_root;
    struct kvs kvs;

    struct store *store;
    struct strlist node_addresses;
    int64_t store_notice_at;

    struct executor *executor; /* once a watched job runs */
    struct watchers watchers;
    struct conns links;           /* to the other nodes' keepers */
    bool must_renew, is_renewing; /* for a restart */
};

static int admit(void *context, int fd, const json_t *greeting, struct error *err)
{
    struct head *head = context;
    const struct watch_options *watch = head->config->settings->watch;
    const char *role = string_in(greeting, "role");
    char peer[INET6_ADDRSTRLEN];

    if (role && strcmp(role, "board") == 0)
        return kvs_admit(&head->kvs, fd, err);
    if (role && strcmp(role, "roll") == 0 && head->stage != RUNNING) {
        if (address_of_peer(fd, peer))
            strlist_add(&head->node_addresses, "%s", peer);
        return conns_add(&head->rendezvous.conns, fd, err) ? 0 : -1;
    }
    if (role && strcmp(role, "link") == 0 && head->stage != RUNNING && watch) {
        struct conn *link = conns_add(&head->links, fd, err);
        if (!link)
            return -1;
        link->number = (int)number_in(greeting, "number");
        return port_expect_life(fd, watch_link_timeout(watch), err);
    }
    fd_close(&fd);
    return 0;
}

static int open_store(struct head *head, struct error *err)
{
    if (!head->config->settings->store)
        return 0;
    store_close(head->store);
    head->store_notice_at = clock_now() + STORE_NOTICE;
    head->store = store_open(head->config->master_socket, err);
    for (size_t i = 0; head->store && i < head->node_addresses.count; i++) {
        if (store_allow(head->store, head->node_addresses.items[i], err) < 0)
            return -1;
    }
    return head->store ? strlist_check(&head->node_addresses, err) : -1;
}

static void mind_unused_store(struct head *head)
{
    if (clock_now() < head->store_notice_at)
        return;
    head->store_notice_at = NEVER;
    if (!store_was_used(head->store))
        log_message(
            "no rank has connected to the store after a minute. A program that sets its own "
            "MASTER_PORT or tcp:// address waits for good; it needs --store=engine");
}

static void send_all(void *context, const struct message *message)
{
    struct head *head = context;

    conns_send_all(&head->links, message_pack(message));
    watchers_send(&head->watchers, message);
}

static void ask_to_renew(void *context)
{
    ((struct head *)context)->must_renew = true;
}

static bool is_suspended(void *context)
{
    return watchers_are_stopped(&((struct head *)context)->watchers);
}

static void handle_watcher(void *context, const struct message *message)
{
    struct head *head = context;

    if (message->type == MESSAGE_EXITED)
        watchers_send(&head->watchers,
                      &(struct message){.type = MESSAGE_RECEIPT, .rank = message->rank});
    executor_handle(head->executor, &(struct event){.type = EVENT_MESSAGE, .message = message});
}

static bool handle_link(void *context, struct conn *link, json_t *json)
{
    struct head *head = context;
    struct message message;
    struct error malformed;

    if (message_parse(json, &message, &malformed) < 0)
        return false;
    if (message.type == MESSAGE_EXITED)
        conn_send(link,
                  message_pack(&(struct message){.type = MESSAGE_RECEIPT, .rank = message.rank}));
    executor_handle(head->executor, &(struct event){.type = EVENT_MESSAGE, .message = &message});
    return true;
}

static void lose_link(void *context, struct conn *link, const char *why)
{
    struct head *head = context;

    executor_handle(head->executor,
                    &(struct event){.type = EVENT_NODE_LOST, .problem = why, .node = link->number});
}

static int settle_route(struct head *head, struct error *err)
{
    const struct round_summary round = head->rendezvous.round;

    if (round.last_route >= head->config->job.routes.count)
        return fail(err, "a node names an address that was not offered");
    if (round.first_route != round.last_route ||
        json_object_get(head->rendezvous.diagnostics, "fault")) {
        rendezvous_answer(
            &head->rendezvous,
            (struct rendezvous_message){RENDEZVOUS_RETRY,
                                        .retry = {round.last_route, round.last_route_node}});
        return 0;
    }
    if (round.last_route != head->route) {
        head->route = round.last_route;
        if (nccl_root_start(&head->nccl_root, &head->config->job.routes.items[head->route], err) <
            0)
            return -1;
    }
    /* The id of the best route goes to rank 0, and from there through the fence. */
    if (head->route > 0 && !head->nccl_root.has_answer)
        return 0;
    const struct settled settled = {head->config->job.routes.items[head->route].number, head->route,
                                    round.nccl_needs_interface,
                                    head->route ? head->nccl_root.answer : (struct nccl_answer){0}};
    rendezvous_answer(&head->rendezvous,
                      (struct rendezvous_message){RENDEZVOUS_SETTLED, .settled = settled});
    head->stage = AWAITING_READY;
    return 0;
}

static int release_job(struct head *head, struct error *err)
{
    const struct keeper_settings *settings = head->config->settings;
    json_t *diagnostics = head->rendezvous.diagnostics;

    if (consistency_evaluate(diagnostics, settings->strict, err) < 0)
        return -1;
    if (settings->watch && !json_object_get(diagnostics, "fault")) {
        const struct executor_host host = {send_all, ask_to_renew, is_suspended, head};
        head->executor = executor_open(&host, settings, &head->config->job.info,
                                       json_object_get(diagnostics, "rows"), err);
        if (!head->executor)
            return -1;
        (void)json_object_del(diagnostics, "rows");
    }
    strlist_add_all(&head->node_addresses, head->rendezvous.addresses.items);
    if (open_store(head, err) < 0)
        return -1;
    rendezvous_answer(&head->rendezvous, (struct rendezvous_message){.type = RENDEZVOUS_RELEASE});
    if (!head->rendezvous.failed) {
        rendezvous_close(&head->rendezvous);
        head->stage = RUNNING;
    }
    return 0;
}

/* A restarted job gets fresh stores and a fresh id: the old ones hold keys that it would reuse. */
static int renew(struct head *head, struct error *err)
{
    if (head->must_renew) {
        head->must_renew = false;
        head->is_renewing = true;
        kvs_close(&head->kvs);
        if (kvs_open(&head->kvs, err) < 0 || open_store(head, err) < 0 ||
            nccl_root_start(&head->nccl_root, &head->config->job.routes.items[head->route], err) <
                0)
            return -1;
    }
    const struct nccl_answer *nccl = &head->nccl_root.answer;
    if (head->is_renewing && head->nccl_root.has_answer) {
        head->is_renewing = false;
        executor_handle(
            head->executor,
            &(struct event){.type = EVENT_RENEWED,
                            .problem = nccl->problem,
                            .renewed = {.nccl_id = nccl->id, .nccl_version = nccl->version}});
    }
    return 0;
}

/* Does what the last events have made due. */
static int advance(struct head *head, struct error *err)
{
    struct channel *to_rank = &head->config->to_rank;
    struct error gone;

    if (rendezvous_is_complete(&head->rendezvous) &&
        (head->stage == FINDING_ROUTE ? settle_route(head, err) : release_job(head, err)) < 0)
        return -1;
    if (to_rank->fd >= 0 && head->nccl_root.has_answer) {
        const struct keeper_answer answer = {.nccl = head->nccl_root.answer};
        /* Rank 0 notices the closed channel, if it is still there to notice. */
        (void)channel_send(to_rank, schema_pack(keeper_answer_fields, &answer),
                           clock_now() + SEND_TIMEOUT, &gone);
        channel_close(to_rank);
    }
    mind_unused_store(head);
    if (!head->executor)
        return 0;
    executor_serve(head->executor);
    return renew(head, err);
}

static int serve_once(struct head *head, struct error *err)
{
    enum {
        TASK_MONITOR,
        AUTH,
        RENDEZVOUS,
        NCCL_ROOT,
        KVS,
        STORE,
        LINKS,
        WATCHERS,
        STDERR,
        TASKS,
        SOURCES = TASKS + EXECUTOR_TASKS
    };
    bool watching = head->executor != NULL;
    struct pollfd fds[SOURCES] = {
        [TASK_MONITOR].fd = head->task_monitor.fd,
        [AUTH].fd = head->auth.events,
        [RENDEZVOUS].fd = head->rendezvous.conns.events,
        [NCCL_ROOT].fd = head->nccl_root.task.fd,
        [KVS].fd = head->kvs.conns.events,
        [STORE].fd = head->store ? store_events(head->store) : -1,
        [LINKS].fd = watching ? head->links.events : -1,
        [WATCHERS].fd = watching ? head->watchers.events : -1,
        [STDERR].fd = log_queue_is_waiting() ? STDERR_FILENO : -1,
    };
    int64_t wake = earlier(task_monitor_next_look(&head->task_monitor), head->store_notice_at);

    if (watching)
        wake = earlier(wake,
                       earlier(control_deadline(head->executor->control), head->watchers.kill_at));
    for (int i = 0; i < EXECUTOR_TASKS; i++)
        fds[TASKS + i].fd = watching ? head->executor->tasks[i].fd : -1;
    for (int i = 0; i < SOURCES; i++)
        fds[i].events = i == STDERR ? POLLOUT : POLLIN;
    if (poll_until(fds, SOURCES, wake, err) < 0 ||
        (fds[AUTH].revents && auth_serve(&head->auth, admit, head, err) < 0) ||
        (fds[RENDEZVOUS].revents && rendezvous_serve(&head->rendezvous, err) < 0) ||
        (fds[KVS].revents && kvs_serve(&head->kvs, err) < 0) ||
        (fds[STORE].revents && store_serve(head->store, err) < 0) ||
        (fds[LINKS].revents &&
         conns_serve(&head->links, &(struct conns_listener){handle_link, lose_link, head}, err) <
             0) ||
        (fds[WATCHERS].revents && watchers_serve(&head->watchers, handle_watcher, head, err) < 0))
        return -1;
    if (fds[NCCL_ROOT].revents)
        nccl_root_serve(&head->nccl_root);
    if (fds[STDERR].revents)
        log_queue_write();
    watchers_mind_the_time(&head->watchers);
    return advance(head, err);
}

static int open_all(struct head *head, struct error *err)
{
    struct keeper_config *config = head->config;
    const struct keeper_settings *settings = config->settings;
    const json_t *processes = config->job.processes;
    int nodes = config->job.nodes, ranks = config->job.ranks;

    head->nccl_root.job = &config->job;
    if (log_queue_open(err) < 0 ||
        nccl_root_start(&head->nccl_root, &head->config->job.routes.items[0], err) < 0)
        return -1;
    task_monitor_open(&head->task_monitor, processes);
    long watchers = settings->watch ? (long)json_array_size(processes) : 0;
    /* A node has a line for the rendezvous, and one more to prove NCCL's route or as its link. */
    if (fd_raise_limit(2L * nodes + (settings->store ? ranks : 0) + later(watchers, SPARE_FILES) +
                           OWN_FILES,
                       err) < 0 ||
        auth_open(&head->auth, config->control_listener, config->secret, ranks + nodes, err) < 0 ||
        rendezvous_open(&head->rendezvous, nodes, err) < 0 || kvs_open(&head->kvs, err) < 0 ||
        (settings->store && port_serve(config->master_socket, err) < 0))
        return -1;
    if (!settings->watch)
        return 0;
    if (conns_open(&head->links, err) < 0)
        return -1;
    return watchers_open(&head->watchers, config->watchers_listener, config->secret, err);
}

int head_serve(struct keeper_config *config, struct error *err)
{
    struct head head = {
        .config = config,
        .task_monitor.fd = -1,
        .auth = AUTH_CLOSED,
        .rendezvous = RENDEZVOUS_CLOSED,
        .nccl_root = NCCL_ROOT_CLOSED,
        .kvs = KVS_CLOSED,
        .store_notice_at = NEVER,
        .watchers = WATCHERS_CLOSED,
        .links = CONNS_CLOSED,
    };
    int result = open_all(&head, err) < 0 ? -1 : advance(&head, err);

    while (result == 0 && (task_monitor_any_alive(&head.task_monitor) ||
                           (head.executor && !control_is_done(head.executor->control))))
        result = serve_once(&head, err);
    executor_close(head.executor);
    conns_close(&head.links);
    watchers_close(&head.watchers);
    store_close(head.store);
    strlist_free(&head.node_addresses);
    kvs_close(&head.kvs);
    nccl_root_close(&head.nccl_root);
    rendezvous_close(&head.rendezvous);
    auth_close(&head.auth);
    task_monitor_close(&head.task_monitor);
    log_queue_close();
    return result;
}
