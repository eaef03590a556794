#include "keeper/relay.h"

#include "keeper/task_monitor.h"
#include "keeper/watchers.h"
#include "net/port.h"
#include "store/forwarder.h"
#include "util/clock.h"

enum { LINK_TIMEOUT = 32 * SECOND, SEND_TIMEOUT = SECOND };

struct relay {
    const struct keeper_settings *settings;
    const char *address;
    int master_port;
    struct task_monitor task_monitor;
    struct forwarder *forwarder;
    struct channel link;
    struct error broken; /* why the link is, if it has a status */
    struct watchers watchers;
};

static int open_link(struct relay *relay, int port, const char *secret, int node, struct error *err)
{
    int64_t deadline = clock_now() + LINK_TIMEOUT;
    struct channel *link = &relay->link;
    json_t *proof = NULL;

    *link = channel_on(port_connect(relay->address, port, err));
    /* A send waits for the connection, and fails with its error. */
    bool linked =
        link->fd >= 0 &&
        port_expect_life(link->fd, watch_link_timeout(relay->settings->watch), err) == 0 &&
        channel_send(link, auth_greeting(secret, "link", node), deadline, err) == 0 &&
        channel_await(link, &proof, deadline, err) > 0;
    if (linked && !auth_is_proof(secret, proof))
        linked = fail(err, "something else answers") == 0;
    json_decref(proof);
    if (!linked)
        return fail_with(err, STATUS_DEADLINE, "cannot link up with rank 0's keeper at %s: %s",
                         relay->address, err->text);
    return 0;
}

static int open_forwarder(struct relay *relay, struct error *err)
{
    if (!relay->settings->loopback)
        return 0;
    forwarder_close(relay->forwarder);
    relay->forwarder = forwarder_open(relay->master_port, relay->address, err);
    return relay->forwarder ? 0 : -1;
}

static int open_all(struct relay *relay, const struct keeper_config *config, struct error *err)
{
    const struct job_info *info = &config->job.info;

    relay->address = info->master_addr;
    relay->master_port = info->master_port;
    if (open_forwarder(relay, err) < 0)
        return -1;
    task_monitor_open(&relay->task_monitor, config->job.processes);
    if (!relay->settings->watch)
        return 0;
    if (watchers_open(&relay->watchers, config->watchers_listener, info->secret, err) < 0)
        return -1;
    return open_link(relay, info->keeper_port, info->secret, config->job.node, err);
}

static void pass_up(void *context, const struct message *message)
{
    struct relay *relay = context;
    int64_t deadline = clock_now() + watch_link_timeout(relay->settings->watch);

    /* A failure is left in broken. */
    if (!relay->broken.status)
        (void)channel_send(&relay->link, message_pack(message), deadline, &relay->broken);
}

static int pass_down(struct relay *relay, struct error *err)
{
    struct message message;
    json_t *json;
    int result = 0;

    if (channel_read(&relay->link, &json, &relay->broken) > 0 &&
        message_parse(json, &message, &relay->broken) == 0) {
        result = message.type == MESSAGE_RESTART ? open_forwarder(relay, err) : 0;
        watchers_send(&relay->watchers, &message);
    }
    json_decref(json);
    return result;
}

static int serve_once(struct relay *relay, struct error *err)
{
    enum { TASK_MONITOR, FORWARDER, LINK, WATCHERS, SOURCES };
    struct pollfd fds[SOURCES] = {
        [TASK_MONITOR] = {relay->task_monitor.fd, POLLIN, 0},
        [FORWARDER] = {relay->forwarder ? forwarder_events(relay->forwarder) : -1, POLLIN, 0},
        [LINK] = {relay->link.fd, POLLIN, 0},
        [WATCHERS] = {relay->watchers.events, POLLIN, 0},
    };
    int64_t wake = earlier(task_monitor_next_look(&relay->task_monitor), relay->watchers.kill_at);

    if (poll_until(fds, SOURCES, wake, err) < 0 ||
        (fds[FORWARDER].revents && forwarder_serve(relay->forwarder, err) < 0) ||
        (fds[LINK].revents && pass_down(relay, err) < 0) ||
        (fds[WATCHERS].revents && watchers_serve(&relay->watchers, pass_up, relay, err) < 0))
        return -1;
    if (relay->broken.status && relay->link.fd >= 0) {
        channel_close(&relay->link);
        watchers_send(&relay->watchers,
                      &(struct message){.type = MESSAGE_CUT_OFF, .text = relay->broken.text});
    }
    watchers_mind_the_time(&relay->watchers);
    return 0;
}

int relay_serve(struct keeper_config *config, struct error *err)
{
    struct relay relay = {.settings = config->settings,
                          .task_monitor.fd = -1,
                          .link = channel_on(-1),
                          .watchers = WATCHERS_CLOSED};
    bool ready = open_all(&relay, config, err) == 0;
    const struct keeper_answer answer = {.status = ready ? 0 : err->status,
                                         .problem = ready ? NULL : err->text};
    int result = 0;

    /* The rank notices the closed channel, if it is still there to notice. */
    (void)channel_send(&config->to_rank, schema_pack(keeper_answer_fields, &answer),
                       clock_now() + SEND_TIMEOUT, err);
    channel_close(&config->to_rank);
    /* A watcher's end may show on the task monitor before it shows on its line. */
    while (ready && result == 0 &&
           (task_monitor_any_alive(&relay.task_monitor) || relay.watchers.conns.count))
        result = serve_once(&relay, err);
    watchers_close(&relay.watchers);
    channel_close(&relay.link);
    forwarder_close(relay.forwarder);
    task_monitor_close(&relay.task_monitor);
    return result;
}
