#include "keeper/lease.h"

#include "util/number.h"

enum { CONNECT_TIMEOUT = 32 * SECOND, PINGS_MIN = 6 };

int lease_connect(const struct failover_contact *contact, const char *node,
                  const struct watch_options *options, int64_t grace, struct error *err)
{
    int64_t deadline = clock_now() + CONNECT_TIMEOUT;
    const struct failover_message hello = {.type = FAILOVER_HELLO,
                                           .host = node,
                                           .link_timeout = watch_link_timeout(options),
                                           .stop_timeout = watch_checkpoint_timeout(options) +
                                                           grace + SIGKILL_TIMEOUT,
                                           .requeue_signals = (int)options->requeue_signals};
    struct channel link;

    if (failover_connect(contact, ROLE_STEP, deadline, &link, err) == 0 &&
        channel_send(&link, failover_pack(hello), deadline, err) < 0)
        channel_close(&link);
    return link.fd;
}

/* With no time for a save, which could land on top of a successor's. */
static void end_node(struct lease *lease, const char *why)
{
    struct error err;

    if (lease->watchers)
        watchers_kill(lease->watchers);
    error_set(&err, STATUS_DEADLINE, "%s, so this node's ranks are killed", why);
    loop_fail(&err);
}

static int64_t read_clock(struct lease *lease)
{
    return job_clock_read(&lease->clock, clock_now());
}

/*
 * A suspension may stop the supervisor and the watchers, and leave the keeper out. And a job that
 * is being ended loses its batch script first: no successor can come then, and the ranks may be
 * saving.
 */
static bool may_rest(const struct lease *lease)
{
    return lease->watchers && lease->awaits_pong &&
           (watchers_are_stopped(lease->watchers) ||
            (!lease->link.count && lease->watchers->are_signalled));
}

static void tick(void *context)
{
    struct lease *lease = context;
    int64_t now = read_clock(lease);
    char why[128];

    lease->clock.is_paused = may_rest(lease);
    if (now >= lease->ends_at) {
        (void)format_into(why, sizeof(why),
                          "rankup-failover has not answered for %s (--link-timeout)",
                          format_duration(lease->timeout).text);
        end_node(lease, why);
        return;
    }
    if (!lease->awaits_pong &&
        now >= lease->pinged_at + earlier(lease->timeout / PINGS_MIN, SECOND)) {
        lease->awaits_pong = true;
        lease->pinged_at = now;
        conns_send_all(&lease->link,
                       failover_pack((struct failover_message){.type = FAILOVER_PING}));
    }
    trigger_at(&lease->tick, job_clock_next_tick(&lease->clock, lease->ends_at, clock_now()));
}

static bool handle_message(void *context, struct conn *conn, json_t *json)
{
    struct lease *lease = context;
    struct failover_message message;
    struct error malformed;

    (void)conn;
    if (failover_parse(json, &message, &malformed) < 0)
        return false;
    if (message.type == FAILOVER_PONG) {
        lease->awaits_pong = false;
        lease->ends_at = lease->pinged_at + lease->timeout;
    } else if (message.type == FAILOVER_DISMISS) {
        end_node(lease, "rankup-failover has ended the step");
    } else if (message.type == FAILOVER_LOST && lease->lose_node) {
        lease->lose_node(lease->context, message.host);
    }
    return true;
}

void lease_open(struct lease *lease, int fd, int64_t timeout)
{
    lease->link = (struct conns){.handle = handle_message, .context = lease};
    lease->tick = (struct trigger){.call = tick, .context = lease};
    lease->timeout = timeout;
    lease->ends_at = read_clock(lease) + timeout;
    (void)conns_add(&lease->link, fd);
    tick(lease);
}

void lease_attach(struct lease *lease, struct watchers *watchers,
                  void (*lose_node)(void *context, const char *host), void *context)
{
    lease->watchers = watchers;
    lease->lose_node = lose_node;
    lease->context = context;
}

void lease_close(struct lease *lease)
{
    trigger_cancel(&lease->tick);
    conns_close(&lease->link);
}
