/* A caller's note is the nonce that it was greeted with. */
#include "agent/root.h"

#include <errno.h>

#include "agent/pmi.h"
#include "net/port.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/number.h"

enum { STRANGERS_MAX = 256, SPARE_FILES = 8 };

/* link is NULL for the root's own node. */
static void send_to(struct root *root, struct conn *link, const struct agent_message *message)
{
    if (link)
        conn_send(link, agent_pack(message));
    else
        root->deliver(root->context, message);
}

static void send_to_all(struct root *root, const struct agent_message *message)
{
    conns_send_all(&root->links, agent_pack(message));
    send_to(root, NULL, message);
}

/* The root's own ranks tell the user, and then abort. */
static void report_fault(struct root *root, const struct error *fault)
{
    send_to(root, NULL,
            &(struct agent_message){AGENT_FAULT, .failure = {fault->status, .text = fault->text}});
}

static void stop_listening(struct root *root)
{
    struct error ignored;

    trigger_cancel(&root->accept);
    trigger_cancel(&root->last_call);
    /* A later rankup in the same tasks publishes under the same name. */
    if (root->listener >= 0 && root->config->kind == MEET_BY_PMI)
        (void)pmi_publish(root->config->pmi_fd, NULL, &ignored);
    fd_close(&root->listener);
}

static void lay_out(void *context)
{
    struct root *root = context;
    struct agent_layout layout;
    struct error fault;

    stop_listening(root);
    root->is_laid_out = true;
    int result = roster_lay_out(&root->roster, &layout, &fault);
    if (result < 0)
        report_fault(root, &fault);
    layout.is_one_machine = root->is_one_machine;
    for (int node = 0; result == 0 && node < root->roster.count; node++) {
        layout.own_node = node;
        json_t *value = schema_pack(agent_layout_fields, &layout);
        send_to(root, root->roster.nodes[node].link,
                &(struct agent_message){AGENT_PUT, .record = {KEY_LAYOUT, value}});
        json_decref(value);
    }
    json_decref(layout.hosts);
    json_decref(layout.node_of);
}

static void check_count(struct root *root)
{
    const struct agent_config *config = root->config;

    if (root->abort || root->has_fault)
        return;
    if (roster_is_full(&root->roster))
        lay_out(root);
    else if (!config->torchrun || root->roster.count < config->min_nodes)
        trigger_cancel(&root->last_call);
    else if (!root->last_call.event)
        trigger_at(&root->last_call, clock_now() + config->torchrun->last_call);
}

static void check_exit(struct root *root)
{
    if (root->abort && (root->is_laid_out || roster_is_full(&root->roster)) &&
        root->full_nodes >= root->roster.count)
        send_to_all(root, &(struct agent_message){.type = AGENT_EXIT});
}

static void add_node(struct root *root, struct conn *link, const struct node_entry *entry,
                     json_t *json)
{
    struct error fault;

    if (root->is_laid_out) {
        error_set(&fault, STATUS_FAILED,
                  "the job has started without this node, and none can join later");
        send_to(
            root, link,
            &(struct agent_message){AGENT_FAULT, .failure = {fault.status, .text = fault.text}});
        return;
    }
    root->is_one_machine &= !link || address_peer_is_own(link->channel.fd);
    if (roster_add(&root->roster, (struct roster_node){*entry, json, link, 0}, &fault) < 0) {
        root->has_fault = true;
        report_fault(root, &fault);
    }
    check_count(root);
}

/* json is the storage of the message. */
static bool handle(struct root *root, struct conn *link, const struct agent_message *message,
                   json_t *json)
{
    switch (message->type) {
    case AGENT_NODE:
        if (roster_find(&root->roster, link))
            return false;
        add_node(root, link, &message->node, json);
        break;
    case AGENT_FULL:
        root->full_nodes++;
        break;
    case AGENT_PUT:
        if (message->record.key == KEY_LAYOUT)
            return false;
        send_to_all(root, message);
        break;
    case AGENT_ABORT:
        if (!root->abort) {
            root->abort = agent_pack(message);
            send_to_all(root, message);
        }
        break;
    default:
        return false;
    }
    check_exit(root);
    return true;
}

void root_take(struct root *root, const struct agent_message *message)
{
    json_t *json = agent_pack(message);
    struct agent_message copy;
    struct error fault;

    if (agent_parse(json, &copy, &fault) < 0)
        report_fault(root, &fault);
    else
        (void)handle(root, NULL, &copy, json);
    json_decref(json);
}

static bool handle_link(void *context, struct conn *link, json_t *json)
{
    struct agent_message message;
    struct error malformed;

    return agent_parse(json, &message, &malformed) == 0 && handle(context, link, &message, json);
}

/* At an endpoint, whoever has started a node may start it again. Later, the head notices a loss. */
static void lose_link(void *context, struct conn *link, const char *why)
{
    struct root *root = context;
    struct roster_node *node = (struct roster_node *)roster_find(&root->roster, link);
    struct error fault;

    if (!node)
        return;
    if (root->is_laid_out || root->abort) {
        node->link = root;
        return;
    }
    struct text name = {0};
    (void)why;
    roster_name_node(node, &name);
    error_set(&fault, STATUS_DEADLINE,
              "node %s was lost during start-up; look for errors from there above",
              text_view(&name));
    text_free(&name);
    roster_remove(&root->roster, link);
    root->full_nodes--;
    if (root->config->kind == MEET_AT_ENDPOINT)
        check_count(root);
    else
        report_fault(root, &fault);
}

static bool handle_caller(void *context, struct conn *conn, json_t *json)
{
    struct root *root = context;
    struct claim claim = {false, root->config->job, json_string_value(conn->note), root->port};
    char text[PROOF_MAX], peer[INET6_ADDRSTRLEN] = "";
    struct agent_message proof;
    struct error why;

    if (agent_parse(json, &proof, &why) < 0 || proof.type != AGENT_PROOF || !proof.proof.nonce)
        return false;
    bool is_proven = proof_check(root->prover, &claim, proof.proof.text, &why) == 0;
    claim.is_of_root = true;
    claim.nonce = proof.proof.nonce;
    if (!is_proven || proof_make(root->prover, &claim, text, &why) < 0) {
        (void)address_of_peer(conn->channel.fd, peer);
        error_set(&root->refusal, STATUS_FAILED, "a caller from %s was refused, since %s", peer,
                  why.text);
        send_to(root, conn,
                &(struct agent_message){AGENT_FAULT, .failure = {STATUS_FAILED, .text = why.text}});
        return false;
    }
    send_to(root, conn, &(struct agent_message){AGENT_PROOF, .proof.text = text});
    conn->channel.limit = MESSAGE_MAX;
    conns_adopt(&root->links, conn);
    if (root->abort)
        conn_send(conn, json_incref(root->abort));
    return true;
}

static void accept_one(void *context)
{
    struct root *root = context;
    const struct agent_config *config = root->config;
    union socket_address peer;
    char nonce[NONCE_SIZE];
    struct error fault;
    int fd = port_accept(root->listener, SPARE_FILES, &peer);

    if (root->callers.count > config->size + config->max_nodes + STRANGERS_MAX ||
        (fd < 0 && errno == EMFILE && root->callers.count)) {
        conn_abort(root->callers.first);
    } else if (fd < 0 && errno == EMFILE) {
        error_set(&fault, STATUS_FAILED,
                  "the job has more nodes than %s may open files; raise ulimit -Hn",
                  config->own.host);
        trigger_cancel(&root->accept);
        report_fault(root, &fault);
    }
    if (fd < 0 || random_hex(nonce, sizeof(nonce), &fault) < 0) {
        fd_close(&fd);
        return;
    }
    port_send_promptly(fd);
    struct conn *conn = conns_add(&root->callers, fd);
    conn->channel.limit = 2UL * PROOF_MAX;
    conn->note = json_string(nonce);
    send_to(root, conn,
            &(struct agent_message){AGENT_GREETING, .greeting = {EXCHANGE_VERSION, config->job,
                                                                 nonce, (int)root->prover->kind}});
}

void root_open(struct root *root)
{
    root->callers = (struct conns){.handle = handle_caller, .context = root};
    root->links = (struct conns){.handle = handle_link, .lose = lose_link, .context = root};
    root->accept = (struct trigger){.call = accept_one, .context = root};
    root->last_call = (struct trigger){.call = lay_out, .context = root};
    root->roster.config = root->config;
    root->is_one_machine = true;
    if (root->listener >= 0)
        trigger_on_input(&root->accept, root->listener);
}

void root_close(struct root *root)
{
    trigger_cancel(&root->accept);
    trigger_cancel(&root->last_call);
    fd_close(&root->listener);
    conns_close(&root->callers);
    conns_close(&root->links);
    roster_free(&root->roster);
    json_decref(root->abort);
}
