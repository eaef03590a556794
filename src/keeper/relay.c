#include "keeper/relay.h"

#include <string.h>

#include "keeper/forwarder.h"
#include "keeper/lease.h"
#include "keeper/task_monitor.h"
#include "keeper/watchers.h"
#include "net/port.h"
#include "proto/handshake.h"
#include "util/clock.h"

enum { LINK_TIMEOUT = 32 * SECOND };

struct relay {
    const struct keeper_settings *settings;
    const struct job_info *info;
    struct task_monitor task_monitor;
    struct forwarder *forwarder;
    struct conns link; /* one connection, or none once it is lost */
    struct error malformed;
    struct watchers watchers;
};

static int open_link(struct relay *relay, int node, struct error *err)
{
    const struct job_info *info = relay->info;
    int64_t deadline = clock_now() + LINK_TIMEOUT;
    struct channel link = channel_on(port_connect(info->master_addr, info->keeper_port, err));

    if (link.fd < 0 ||
        port_expect_life(link.fd, watch_link_timeout(relay->settings->watch), err) < 0 ||
        handshake(&link, info->secret, ROLE_LINK, node, deadline, err) <= 0) {
        channel_close(&link);
        return fail_with(err, STATUS_DEADLINE, "cannot link up with rank 0's keeper at %s: %s",
                         info->master_addr, err->text);
    }
    (void)conns_add(&relay->link, link.fd);
    return 0;
}

static int open_forwarder(struct relay *relay, struct error *err)
{
    if (!relay->settings->loopback)
        return 0;
    forwarder_close(relay->forwarder);
    relay->forwarder = forwarder_open(relay->info->master_port, relay->info->master_addr, err);
    return relay->forwarder ? 0 : -1;
}

static void pass_up(void *context, const struct message *message)
{
    conns_send_all(&((struct relay *)context)->link, message_pack(message));
}

static bool pass_down(void *context, struct conn *link, json_t *json)
{
    struct relay *relay = context;
    struct message message;
    struct error err;

    (void)link;
    if (message_parse(json, &message, &relay->malformed) < 0)
        return false;
    if (message.type == MESSAGE_RESTART && open_forwarder(relay, &err) < 0)
        loop_fail(&err);
    watchers_send(&relay->watchers, &message);
    return true;
}

static void lose_link(void *context, struct conn *link, const char *why)
{
    struct relay *relay = context;

    (void)link;
    watchers_send(&relay->watchers,
                  &(struct message){.type = MESSAGE_CUT_OFF,
                                    .text = relay->malformed.status ? relay->malformed.text : why});
}

static void lose_host(void *context, const char *host)
{
    struct relay *relay = context;

    if (!relay->link.first || strcmp(host, relay->info->master_host) != 0)
        return;
    lose_link(relay, relay->link.first, LEASE_LOST);
    conn_abort(relay->link.first);
}

int relay_serve(struct keeper_config *config, struct error *err)
{
    struct relay relay = {
        .settings = config->settings,
        .info = &config->job.info,
        .link = {.handle = pass_down, .lose = lose_link, .context = &relay},
        .watchers = {.listener = config->watchers_listener,
                     .secret = config->job.info.secret,
                     .pass = pass_up,
                     .context = &relay},
    };
    int result = 0;

    lease_attach(config->lease, &relay.watchers, lose_host, &relay);
    task_monitor_open(&relay.task_monitor, config->job.processes);
    if (relay.settings->watch)
        watchers_open(&relay.watchers);
    bool ready = open_forwarder(&relay, err) == 0 &&
                 (!relay.settings->watch || open_link(&relay, config->job.node, err) == 0);
    const struct keeper_answer answer = {.status = ready ? 0 : err->status,
                                         .problem = ready ? NULL : err->text};
    conn_send_last(&config->to_rank, schema_pack(keeper_answer_fields, &answer));
    /* A watcher's end may show on the task monitor before it shows on its connection. */
    while (ready && result == 0 && (relay.task_monitor.any_alive || relay.watchers.conns.count))
        result = loop_turn(NEVER, err);
    watchers_close(&relay.watchers);
    conns_close(&relay.link);
    forwarder_close(relay.forwarder);
    task_monitor_close(&relay.task_monitor);
    return result;
}
