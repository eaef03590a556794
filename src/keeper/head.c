#include "keeper/head.h"

#include <string.h>
#include <unistd.h>

#include "keeper/auth.h"
#include "keeper/executor.h"
#include "keeper/kvs.h"
#include "keeper/lease.h"
#include "keeper/log_queue.h"
#include "keeper/nccl_root.h"
#include "keeper/rendezvous.h"
#include "keeper/status_server.h"
#include "keeper/task_monitor.h"
#include "keeper/watchers.h"
#include "net/port.h"
#include "proto/consistency.h"
#include "proto/handshake.h"
#include "store/store.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/json.h"
#include "util/log.h"

enum { OWN_FILES = 32, SPARE_FILES = 256, STORE_NOTICE = MINUTE };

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
    struct trigger store_work, store_notice;

    struct executor *executor; /* once a watched job runs */
    struct status_server *status;
    struct watchers watchers;
    struct conns links;           /* to the other nodes' keepers */
    bool must_renew, is_renewing; /* for a restart */
};

static void admit_kvs_client(struct head *head, struct conn *conn)
{
    struct error why;

    if (!auth_is_short_of_files(&head->auth, conn)) {
        kvs_admit(&head->kvs, conn);
        return;
    }
    error_set(&why, STATUS_FAILED,
              "it is out of file descriptors; raise the hard limit on open files (ulimit -Hn) "
              "above %d on rank 0's node",
              getdtablesize());
    auth_refuse(conn, kvs_refusal(why.text));
}

static bool admit(void *context, struct conn *conn, const json_t *greeting)
{
    struct head *head = context;
    const struct watch_options *watch = head->config->settings->watch;
    char peer[INET6_ADDRSTRLEN];
    struct error err;

    if (is_string_in(greeting, "role", ROLE_KVS)) {
        admit_kvs_client(head, conn);
    } else if (is_string_in(greeting, "role", ROLE_RENDEZVOUS) && head->stage != RUNNING) {
        if (address_of_peer(conn->channel.fd, peer))
            strlist_add(&head->node_addresses, "%s", peer);
        conns_adopt(&head->rendezvous.conns, conn);
    } else if (is_string_in(greeting, "role", ROLE_LINK) && head->stage != RUNNING && watch) {
        conns_adopt(&head->links, conn);
        conn->number = int_in(greeting, "number");
        if (port_expect_life(conn->channel.fd, watch_link_timeout(watch), &err) < 0)
            loop_fail(&err);
    } else {
        return false;
    }
    return true;
}

static void serve_store(void *store)
{
    struct error err;

    if (store_serve(store, &err) < 0)
        loop_fail(&err);
}

static void warn_if_unused(void *store)
{
    if (!store_was_used(store))
        log_message(
            "no rank has connected to the store after a minute. A program that sets its own "
            "MASTER_PORT or tcp:// address waits for good; it needs --store=engine");
}

static void close_store(struct head *head)
{
    trigger_cancel(&head->store_work);
    trigger_cancel(&head->store_notice);
    store_close(head->store);
}

static int open_store(struct head *head, struct error *err)
{
    if (!head->config->settings->store)
        return 0;
    close_store(head);
    if (!(head->store = store_open(head->config->master_socket, err)))
        return -1;
    head->store_work = (struct trigger){.call = serve_store, .context = head->store};
    head->store_notice = (struct trigger){.call = warn_if_unused, .context = head->store};
    trigger_on_input(&head->store_work, store_events(head->store));
    trigger_at(&head->store_notice, clock_now() + STORE_NOTICE);
    for (size_t i = 0; i < head->node_addresses.count; i++) {
        if (store_allow(head->store, head->node_addresses.items[i], err) < 0)
            return -1;
    }
    return 0;
}

static int start_nccl_root(struct head *head, struct error *err)
{
    return nccl_root_start(&head->nccl_root, &head->config->job.routes.items[head->route], err);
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

static bool are_stopped(void *context)
{
    return watchers_are_stopped(&((struct head *)context)->watchers);
}

static void handle_message(struct head *head, const struct message *message)
{
    status_server_hear(head->status, message);
    executor_handle(head->executor, &(struct event){.type = EVENT_MESSAGE, .message = message});
}

static void handle_watcher(void *context, const struct message *message)
{
    struct head *head = context;

    if (message->type == MESSAGE_EXITED)
        watchers_send(&head->watchers,
                      &(struct message){.type = MESSAGE_RECEIPT, .rank = message->rank});
    handle_message(head, message);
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
    handle_message(head, &message);
    return true;
}

static void lose_link(void *context, struct conn *link, const char *why)
{
    struct head *head = context;

    executor_handle(head->executor,
                    &(struct event){.type = EVENT_NODE_LOST, .problem = why, .node = link->number});
}

static void lose_host(void *context, const char *host)
{
    struct head *head = context;
    const struct job_state *job = head->executor ? control_job(head->executor->control) : NULL;
    int node = -1;

    for (int rank = 0; job && rank < job->size; rank++) {
        if (strcmp(job->ranks[rank].place->host, host) == 0)
            node = job->ranks[rank].place->node;
    }
    for (struct conn *link = head->links.first; node > 0 && link; link = link->next) {
        if (link->number == node) {
            lose_link(head, link, LEASE_LOST);
            conn_abort(link);
            return;
        }
    }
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
        if (start_nccl_root(head, err) < 0)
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

    consistency_evaluate(diagnostics, settings->strict);
    if (settings->watch && !json_object_get(diagnostics, "fault")) {
        const struct executor_host host = {send_all, ask_to_renew, are_stopped, head};
        head->executor = executor_open(&host, settings, &head->config->job.info,
                                       json_object_get(diagnostics, "rows"), err);
        if (!head->executor)
            return -1;
        (void)json_object_del(diagnostics, "rows");
        head->status = status_server_open(control_job(head->executor->control), send_all, head);
        watchers_open(&head->watchers);
        conns_resume(&head->links);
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
        kvs_open(&head->kvs);
        if (open_store(head, err) < 0 || start_nccl_root(head, err) < 0)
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

    if (rendezvous_is_complete(&head->rendezvous) &&
        (head->stage == FINDING_ROUTE ? settle_route(head, err) : release_job(head, err)) < 0)
        return -1;
    if (to_rank->fd >= 0 && head->nccl_root.has_answer)
        conn_send_last(to_rank,
                       schema_pack(keeper_answer_fields,
                                   &(struct keeper_answer){.nccl = head->nccl_root.answer}));
    if (!head->executor)
        return 0;
    /* Some engines may be at the key-value store before all watchers have connected. */
    head->auth.reserved_files =
        (int)later((int)json_array_size(head->config->job.processes) - head->watchers.accepted, 0);
    return renew(head, err);
}

static int open_all(struct head *head, struct error *err)
{
    const struct keeper_config *config = head->config;
    const struct keeper_job *job = &config->job;
    long watchers = config->settings->watch ? (long)json_array_size(job->processes) : 0;
    long store_clients = config->settings->store ? job->ranks : 0;
    /* A node connects for the rendezvous, and once more to prove NCCL's route or as its link. */
    long files = 2L * job->nodes + store_clients + later(watchers, SPARE_FILES) + OWN_FILES;

    task_monitor_open(&head->task_monitor, job->processes);
    auth_open(&head->auth);
    rendezvous_open(&head->rendezvous, job->nodes);
    kvs_open(&head->kvs);
    if (log_queue_open(err) < 0 || fd_raise_limit(files, err) < 0 || start_nccl_root(head, err) < 0)
        return -1;
    return config->settings->store ? port_serve(config->master_socket, err) : 0;
}

static bool has_work(const struct head *head)
{
    return head->task_monitor.any_alive ||
           (head->executor && !control_is_done(head->executor->control));
}

int head_serve(struct keeper_config *config, struct error *err)
{
    struct head head = {
        .config = config,
        .auth = {.listener = config->control_listener,
                 .secret = config->secret,
                 .callers = config->job.ranks + config->job.nodes,
                 .admit = admit,
                 .context = &head},
        .nccl_root = {.job = &config->job, .task = TASK_NONE},
        .watchers = {.listener = config->watchers_listener,
                     .secret = config->secret,
                     .pass = handle_watcher,
                     .context = &head},
        .links = {.handle = handle_link, .lose = lose_link, .context = &head, .is_paused = true},
    };
    int result = open_all(&head, err);

    lease_attach(config->lease, &head.watchers, lose_host, &head);
    while (result == 0 && (result = advance(&head, err)) == 0 && has_work(&head))
        result = loop_turn(log_queue_retry(), err);
    status_server_close(head.status);
    executor_close(head.executor);
    conns_close(&head.links);
    watchers_close(&head.watchers);
    close_store(&head);
    strlist_free(&head.node_addresses);
    kvs_close(&head.kvs);
    nccl_root_close(&head.nccl_root);
    rendezvous_close(&head.rendezvous);
    auth_close(&head.auth);
    task_monitor_close(&head.task_monitor);
    return result;
}
