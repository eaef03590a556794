#include "startup/route.h"

#include "net/port.h"
#include "proto/handshake.h"

enum {
    /* The best address is tried alone for this long, to spare the keeper needless connections. */
    HEAD_START = SECOND / 4,
    /* The same, once it has connected: rank 0 may not have set its keeper to work yet. */
    CONNECTED_HEAD_START = 5 * SECOND,
    /* Once one address works, a better one still gets the time for its SYN to be sent again. */
    BETTER_TIMEOUT = SECOND,
    /* Five lost SYNs in a row are a firewall, not congestion. */
    CONNECT_TIMEOUT = 32 * SECOND,
};

static void give_up(struct probe *probe, const char *why)
{
    probe->state = PROBE_FAILED;
    copy_printable(probe->why, sizeof(probe->why), why);
    channel_close(&probe->channel);
}

void route_begin(struct search *search, const struct addresses *own)
{
    bool same_host = true;

    for (int i = 0; i < search->routes.count; i++) {
        search->probes[i] =
            (struct probe){.channel = channel_on(-1),
                           .is_own = addresses_find(own, search->routes.items[i].number) != NULL};
        same_host &= search->probes[i].is_own;
    }
    /* Dialling it would show half of the secret to whatever listens on this node. */
    for (int i = 0; i < search->routes.count; i++) {
        search->probes[i].is_own &= !same_host;
        if (search->probes[i].is_own)
            give_up(&search->probes[i], "this node has the same address");
    }
}

void route_end(struct search *search)
{
    for (int i = 0; i < search->routes.count; i++)
        channel_close(&search->probes[i].channel);
}

static bool is_pending(const struct probe *probe)
{
    return probe->state == PROBE_DIALING || probe->state == PROBE_GREETED;
}

static void dial(struct search *search, int route)
{
    struct probe *probe = &search->probes[route];
    struct error why;

    if (probe->state != PROBE_IDLE)
        return;
    probe->state = PROBE_DIALING;
    probe->channel =
        channel_on(port_connect(search->routes.items[route].number, search->port, &why));
    if (probe->channel.fd < 0)
        give_up(probe, why.text);
}

static void advance(const struct search *search, struct probe *probe)
{
    json_t *proof = NULL;
    struct error why;
    int got = 0;

    if (probe->state == PROBE_DIALING) {
        probe->state = PROBE_GREETED;
        if (port_connected(probe->channel.fd, &why) < 0 ||
            channel_send(&probe->channel,
                         handshake_greeting(search->secret, ROLE_RENDEZVOUS, search->node), 0,
                         &why) < 0)
            got = -1;
    } else {
        got = channel_read(&probe->channel, &proof, &why);
    }
    if (got > 0 && handshake_is_proof(search->secret, proof))
        probe->state = PROBE_PROVEN;
    else if (got > 0 || (got < 0 && why.status != STATUS_DEADLINE))
        give_up(probe, "something else answers");
    else if (got < 0)
        give_up(probe, why.text);
    json_decref(proof);
}

static int await_probes(struct search *search, int64_t until, struct error *err)
{
    struct pollfd fds[ROUTES_MAX];

    for (int i = 0; i < search->routes.count; i++) {
        const struct probe *probe = &search->probes[i];
        fds[i] = (struct pollfd){.fd = is_pending(probe) ? probe->channel.fd : -1,
                                 .events = probe->state == PROBE_DIALING ? POLLOUT : POLLIN};
    }
    int ready = node_group_poll(search->node_group, fds, search->routes.count, until, err);
    for (int i = 0; ready > 0 && i < search->routes.count; i++) {
        if (fds[i].revents)
            advance(search, &search->probes[i]);
    }
    return ready;
}

/* The first route from that one on that is, or with other set is not, in the state. Else count. */
static int find_state(const struct search *search, int from, unsigned state, bool other)
{
    while (from < search->routes.count && (search->probes[from].state == state) == other)
        from++;
    return from;
}

static void give_up_pending(struct search *search, int from, int to, bool greeted_too)
{
    for (int i = from; i < to; i++) {
        struct probe *probe = &search->probes[i];
        if (probe->state == PROBE_DIALING || (greeted_too && probe->state == PROBE_GREETED))
            give_up(probe,
                    probe->state == PROBE_DIALING ? "no answer" : "connected, but no answer");
    }
}

int route_find(struct search *search, int from, struct error *err)
{
    struct deadline *deadline = search->node_group->deadline;
    int count = search->routes.count, nccl = search->nccl_route;
    int64_t begun = clock_now(), enough = NEVER;
    int64_t no_connection = earlier(deadline_begin(deadline, SLACK_NODE), begun + CONNECT_TIMEOUT);
    int64_t no_proof = deadline_begin(deadline, SLACK_BYSTANDER);

    if (nccl >= 0)
        dial(search, nccl);
    for (;;) {
        int best = find_state(search, from, PROBE_FAILED, true);
        int proven = find_state(search, from, PROBE_PROVEN, false);
        if (best == count)
            return ROUTE_NONE;
        if (best == proven && (nccl < 0 || !is_pending(&search->probes[nccl])))
            return best;
        int64_t now = clock_now();
        int64_t widen_at =
            begun +
            (search->probes[best].state == PROBE_GREETED ? CONNECTED_HEAD_START : HEAD_START);
        for (int i = best; i < (now >= widen_at ? proven : best + 1); i++)
            dial(search, i);
        enough = proven < count ? earlier(enough, now + BETTER_TIMEOUT) : NEVER;
        int64_t until = earlier(enough, now < no_connection ? no_connection : no_proof);
        if (search->probes[best].state != PROBE_FAILED &&
            await_probes(search, now < widen_at ? earlier(until, widen_at) : until, err) < 0)
            return -1;
        now = clock_now();
        if (now >= earlier(enough, no_connection))
            give_up_pending(search, from, proven, now >= earlier(enough, no_proof));
        if (now >= enough && nccl >= 0)
            give_up_pending(search, nccl, nccl + 1, true);
    }
}

void route_describe_failures(const struct search *search, int from, int to, struct text *text)
{
    for (int i = from, listed = 0; i < to; i++) {
        const struct address *route = &search->routes.items[i];
        if (search->probes[i].state == PROBE_FAILED)
            text_add(text, "%s%s (%s): %s", listed++ ? "; " : "", route->number, route->interface,
                     search->probes[i].why);
    }
}
