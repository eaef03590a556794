#include "keeper/forwarder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "keeper/sender.h"
#include "net/local.h"
#include "net/port.h"
#include "store/acceptor.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/text.h"

enum { READ_SIZE = 64 << 10, REDIAL = 50, HOLD_TIMEOUT = MINUTE };
/* The last run's forwarder on a pinned port may need a moment to see that its job has ended. */
enum { HANDOVER_TIMEOUT = 2 * SECOND, HANDOVER_POLL = 10 };

/* One direction of a tunnel. It reads only while its sender has no queue. */
struct flow {
    struct tunnel *tunnel;
    int from;
    struct trigger trigger;
    struct sender to;
    bool has_ended;
};

/* Until the master is reached, what the client has sent stays in its socket. */
struct tunnel {
    struct forwarder *forwarder;
    int client, master; /* master is -1 while the client is held */
    int64_t arrived;
    struct trigger connected;
    struct flow up, down;
    LIST_ENTRY(tunnel) in_forwarder;
};

struct forwarder {
    struct acceptor acceptor;
    char master[INET6_ADDRSTRLEN];
    int port;
    int lock;
    int listeners[ACCEPTOR_LISTENERS_MAX];
    struct trigger accept, redial;
    bool master_listens; /* as far as the last try has shown */
    bool has_logged_delay;
    struct error last_failure;
    LIST_HEAD(, tunnel) tunnels;
};

static void close_tunnel(struct tunnel *tunnel)
{
    trigger_cancel(&tunnel->connected);
    trigger_cancel(&tunnel->up.trigger);
    trigger_cancel(&tunnel->down.trigger);
    sender_close(&tunnel->up.to);
    sender_close(&tunnel->down.to);
    fd_close(&tunnel->client);
    fd_close(&tunnel->master);
    LIST_REMOVE(tunnel, in_forwarder);
    free(tunnel);
}

static void update_flow(void *context)
{
    struct flow *flow = context;

    flow->has_ended |= flow->to.error != 0;
    if (flow->tunnel->up.has_ended && flow->tunnel->down.has_ended)
        close_tunnel(flow->tunnel);
    else if (flow->has_ended || flow->to.queue)
        trigger_cancel(&flow->trigger);
    else if (!flow->trigger.event)
        trigger_on_input(&flow->trigger, flow->from);
}

static void pass_on(void *context)
{
    static char block[READ_SIZE];
    struct flow *flow = context;
    ssize_t got = recv(flow->from, block, sizeof(block), 0);

    if (got > 0) {
        sender_send(&flow->to, block, (size_t)got);
    } else if (got == 0) {
        (void)shutdown(flow->to.fd, SHUT_WR);
        flow->has_ended = true;
    } else if (errno != EAGAIN && errno != EINTR) {
        /* Closing alone would be a reset if there is unread input. */
        (void)shutdown(flow->to.fd, SHUT_WR);
        flow->tunnel->up.has_ended = flow->tunnel->down.has_ended = true;
    }
    update_flow(flow);
}

static void start_flow(struct tunnel *tunnel, struct flow *flow, int from, int to)
{
    *flow = (struct flow){.tunnel = tunnel,
                          .from = from,
                          .trigger = {.call = pass_on, .context = flow},
                          .to = {.fd = to, .drained = update_flow, .context = flow}};
    trigger_on_input(&flow->trigger, from);
}

static void redial_soon(struct forwarder *forwarder)
{
    if (!forwarder->redial.event)
        trigger_at(&forwarder->redial, clock_now() + REDIAL);
}

static void hold(struct tunnel *tunnel)
{
    struct forwarder *forwarder = tunnel->forwarder;

    fd_close(&tunnel->master);
    forwarder->master_listens = false;
    redial_soon(forwarder);
    if (clock_now() < tunnel->arrived + HOLD_TIMEOUT || forwarder->has_logged_delay)
        return;
    log_message("--loopback has waited a minute for a store at %s port %d (%s), and goes on; see "
                "why rank 0 has not opened it",
                forwarder->master, forwarder->port, forwarder->last_failure.text);
    forwarder->has_logged_delay = true;
}

static void dial(struct tunnel *tunnel)
{
    struct forwarder *forwarder = tunnel->forwarder;

    tunnel->master = port_connect(forwarder->master, forwarder->port, &forwarder->last_failure);
    if (tunnel->master < 0)
        hold(tunnel);
    else
        trigger_on_output(&tunnel->connected, tunnel->master);
}

/* Until the master listens, one tunnel tries for all, or a large job would flood it. */
static void dial_for_held_clients(void *context)
{
    struct forwarder *forwarder = context;
    struct error ignored;
    bool tried = false;

    for (struct tunnel *tunnel = LIST_FIRST(&forwarder->tunnels), *next; tunnel; tunnel = next) {
        next = LIST_NEXT(tunnel, in_forwarder);
        if (tunnel->master >= 0)
            continue;
        /* A client that is still there keeps its own deadline. */
        if (clock_now() > tunnel->arrived + HOLD_TIMEOUT &&
            poll_one(tunnel->client, POLLRDHUP, 0, &ignored) > 0) {
            close_tunnel(tunnel);
        } else if (forwarder->master_listens || !tried) {
            dial(tunnel);
            tried = true;
        } else {
            redial_soon(forwarder);
        }
    }
}

static void finish_dialling(void *context)
{
    struct tunnel *tunnel = context;
    struct forwarder *forwarder = tunnel->forwarder;

    trigger_cancel(&tunnel->connected);
    if (port_connected(tunnel->master, &forwarder->last_failure) < 0) {
        hold(tunnel);
        return;
    }
    start_flow(tunnel, &tunnel->up, tunnel->client, tunnel->master);
    start_flow(tunnel, &tunnel->down, tunnel->master, tunnel->client);
    forwarder->master_listens = true;
    dial_for_held_clients(forwarder);
}

static void add_client(void *context, int connection, const union socket_address *peer)
{
    struct forwarder *forwarder = context;
    struct tunnel *tunnel = allocate(1, sizeof(*tunnel));

    (void)peer;
    *tunnel = (struct tunnel){.forwarder = forwarder,
                              .client = connection,
                              .arrived = clock_now(),
                              .connected = {.call = finish_dialling, .context = tunnel}};
    LIST_INSERT_HEAD(&forwarder->tunnels, tunnel, in_forwarder);
    dial(tunnel);
}

static void accept_clients(void *acceptor)
{
    struct error err;

    if (acceptor_serve(acceptor, &err) < 0)
        loop_fail(&err);
}

/* -1 with errno. */
static int listen_at(const char *number, int port)
{
    union socket_address address;

    (void)address_parse(number, port, &address);
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
                    bind(fd, &address.any, sizeof(address)) < 0 || listen(fd, UINT16_MAX) < 0)) {
        int cause = errno;
        fd_close(&fd);
        errno = cause;
    }
    return fd;
}

/* Takes what is still lacking. -1 with errno. */
static int try_port(struct forwarder *forwarder, struct error *err)
{
    int *ipv4 = &forwarder->listeners[0], *ipv6 = &forwarder->listeners[1];
    char lock[32];

    /* A port that another job's keeper has reserved can be bound all the same; see port_reserve. */
    (void)format_into(lock, sizeof(lock), "port %d", forwarder->port);
    if ((forwarder->lock < 0 && (forwarder->lock = local_claim(lock, err)) < 0) ||
        (*ipv4 < 0 && (*ipv4 = listen_at("127.0.0.1", forwarder->port)) < 0))
        return -1;
    *ipv6 = listen_at("::1", forwarder->port);
    return *ipv6 >= 0 || errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL ? 0 : -1;
}

static int take_port(struct forwarder *forwarder, struct error *err)
{
    int64_t give_up = clock_now() + HANDOVER_TIMEOUT;

    while (try_port(forwarder, err) < 0) {
        int cause = errno;
        if (cause != EADDRINUSE || clock_now() >= give_up)
            return fail(err,
                        "--loopback cannot listen on port %d of localhost: %s; name a port that is "
                        "free on every node with --port",
                        forwarder->port, strerror(cause));
        sleep_until(clock_now() + HANDOVER_POLL);
    }
    for (int i = 0; i < ACCEPTOR_LISTENERS_MAX; i++) {
        int listener = forwarder->listeners[i];
        if (listener >= 0 && acceptor_listen(&forwarder->acceptor, listener, err) < 0)
            return -1;
    }
    trigger_on_input(&forwarder->accept, forwarder->acceptor.events);
    return 0;
}

struct forwarder *forwarder_open(int port, const char *master_address, struct error *err)
{
    union socket_address master;

    if (!address_parse(master_address, port, &master)) {
        error_set(err, STATUS_FAILED, "'%s' is not a numeric address", master_address);
        return NULL;
    }
    struct forwarder *forwarder = allocate(1, sizeof(*forwarder));
    *forwarder = (struct forwarder){
        .acceptor = {.name = "--loopback", .context = forwarder, .add_client = add_client},
        .port = port,
        .lock = -1,
        .listeners = {-1, -1},
        .accept = {.call = accept_clients, .context = &forwarder->acceptor},
        .redial = {.call = dial_for_held_clients, .context = forwarder},
    };
    memcpy(forwarder->master, format_host(&master).text, sizeof(forwarder->master));
    if (acceptor_open(&forwarder->acceptor, err) < 0 ||
        (!hosts_have(&forwarder->acceptor.own, &master) && take_port(forwarder, err) < 0)) {
        forwarder_close(forwarder);
        return NULL;
    }
    return forwarder;
}

void forwarder_close(struct forwarder *forwarder)
{
    if (!forwarder)
        return;
    for (struct tunnel *tunnel = LIST_FIRST(&forwarder->tunnels), *next; tunnel; tunnel = next) {
        next = LIST_NEXT(tunnel, in_forwarder);
        close_tunnel(tunnel);
    }
    trigger_cancel(&forwarder->accept);
    trigger_cancel(&forwarder->redial);
    acceptor_close(&forwarder->acceptor);
    for (int i = 0; i < ACCEPTOR_LISTENERS_MAX; i++)
        fd_close(&forwarder->listeners[i]);
    fd_close(&forwarder->lock);
    free(forwarder);
}
