#include "store/forwarder.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "net/local.h"
#include "net/port.h"
#include "store/acceptor.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/text.h"

enum { EVENTS_A_TURN = 64, BUFFER_SIZE = 64 << 10 };
enum { REDIAL = 50, HOLD_TIMEOUT = MINUTE };
/* The forwarder of the last run on a pinned port may need a moment to see that its job has ended.
 */
enum { HANDOVER_TIMEOUT = 2 * SECOND, HANDOVER_POLL = 10 };

/* One socket, and what has been read from it for the other. */
struct end {
    struct link *link;
    int fd;
    uint32_t watched;
    bool drained; /* it has no more to read */
    bool shut;    /* no more will be written to it */
    size_t start, length;
    char buffer[BUFFER_SIZE];
};

enum stage { HELD, DIALLING, JOINED, CLOSED };

struct link {
    enum stage stage;
    int64_t arrived;
    LIST_ENTRY(link) in_forwarder;
    struct end client, master;
};

struct forwarder {
    struct acceptor acceptor;
    char master[INET6_ADDRSTRLEN];
    int port;
    int lock;
    int listeners[ACCEPTOR_LISTENERS_MAX];
    int redial; /* a timer */
    bool redial_is_set;
    bool master_listens; /* as far as the last try has shown */
    bool told_of_delay;
    struct error last_failure;
    LIST_HEAD(, link) links;
};

static void close_end(const struct forwarder *forwarder, struct end *end)
{
    (void)acceptor_watch(&forwarder->acceptor, end->fd, end, &end->watched, 0);
    fd_close(&end->fd);
}

/* It is freed at the end of the turn, whose events may point at it. */
static void close_link(const struct forwarder *forwarder, struct link *link)
{
    close_end(forwarder, &link->client);
    close_end(forwarder, &link->master);
    link->stage = CLOSED;
}

static void free_closed_links(struct forwarder *forwarder)
{
    for (struct link *link = LIST_FIRST(&forwarder->links), *next; link; link = next) {
        next = LIST_NEXT(link, in_forwarder);
        if (link->stage == CLOSED) {
            LIST_REMOVE(link, in_forwarder);
            free(link);
        }
    }
}

static bool has_room(const struct end *end)
{
    return !end->drained && end->start + end->length < BUFFER_SIZE;
}

static void read_from(struct end *end)
{
    if (!has_room(end))
        return;
    size_t used = end->start + end->length;
    ssize_t got = recv(end->fd, end->buffer + used, BUFFER_SIZE - used, 0);
    if (got > 0)
        end->length += (size_t)got;
    else if (got == 0)
        end->drained = true;
    else if (errno != EAGAIN && errno != EINTR)
        end->drained = end->shut = true;
}

static void pass_on(struct end *from, struct end *to)
{
    if (from->length && !to->shut) {
        ssize_t sent = send(to->fd, from->buffer + from->start, from->length, MSG_NOSIGNAL);
        if (sent >= 0) {
            from->start += (size_t)sent;
            from->length -= (size_t)sent;
        }
        to->shut = sent < 0 && errno != EAGAIN && errno != EINTR;
    }
    if (from->drained && !from->length && !to->shut) {
        (void)shutdown(to->fd, SHUT_WR);
        to->shut = true;
    }
    if (to->shut)
        from->drained = true;
    if (to->shut || !from->length)
        from->start = from->length = 0;
}

static void watch(struct forwarder *forwarder, struct link *link)
{
    struct end *client = &link->client, *master = &link->master;
    uint32_t of_client = (has_room(client) ? EPOLLIN : 0) | (master->length ? EPOLLOUT : 0);
    uint32_t of_master = (has_room(master) ? EPOLLIN : 0) | (client->length ? EPOLLOUT : 0);

    if (link->stage != JOINED)
        of_master = link->stage == DIALLING ? EPOLLOUT : 0;
    if (acceptor_watch(&forwarder->acceptor, client->fd, client, &client->watched, of_client) < 0 ||
        acceptor_watch(&forwarder->acceptor, master->fd, master, &master->watched, of_master) < 0) {
        acceptor_log_shortage(&forwarder->acceptor, errno);
        close_link(forwarder, link);
    }
}

static void redial_soon(struct forwarder *forwarder)
{
    if (!forwarder->redial_is_set)
        timer_set(forwarder->redial, REDIAL);
    forwarder->redial_is_set = true;
}

static void hold(struct forwarder *forwarder, struct link *link)
{
    close_end(forwarder, &link->master);
    link->stage = HELD;
    forwarder->master_listens = false;
    redial_soon(forwarder);
    if (clock_now() < link->arrived + HOLD_TIMEOUT)
        return;
    if (!forwarder->told_of_delay)
        log_message(
            "--loopback has waited a minute for a store at %s port %d (%s), and goes on; see why "
            "rank 0 has not opened it",
            forwarder->master, forwarder->port, forwarder->last_failure.text);
    forwarder->told_of_delay = true;
}

static void dial(struct forwarder *forwarder, struct link *link)
{
    link->master.fd = port_connect(forwarder->master, forwarder->port, &forwarder->last_failure);
    link->stage = DIALLING;
    if (link->master.fd < 0)
        hold(forwarder, link);
    watch(forwarder, link);
}

/* Until the master listens, one link tries for all, or a large job would flood it. */
static void dial_held_links(struct forwarder *forwarder)
{
    bool tried = false;

    for (struct link *link = LIST_FIRST(&forwarder->links); link;
         link = LIST_NEXT(link, in_forwarder)) {
        if (link->stage != HELD)
            continue;
        /* A client that is still there keeps its own deadline. */
        if (link->client.drained && clock_now() > link->arrived + HOLD_TIMEOUT) {
            close_link(forwarder, link);
        } else if (forwarder->master_listens || !tried) {
            dial(forwarder, link);
            tried = true;
        } else {
            redial_soon(forwarder);
        }
    }
}

static void finish_dialling(struct forwarder *forwarder, struct link *link)
{
    if (port_connected(link->master.fd, &forwarder->last_failure) < 0) {
        hold(forwarder, link);
        return;
    }
    port_send_promptly(link->master.fd);
    link->stage = JOINED;
    forwarder->master_listens = true;
    dial_held_links(forwarder);
}

static void serve_end(struct forwarder *forwarder, struct end *end)
{
    struct link *link = end->link;

    if (link->stage == CLOSED)
        return;
    if (end == &link->master && link->stage == DIALLING)
        finish_dialling(forwarder, link);
    else
        read_from(end);
    if (link->stage == JOINED) {
        pass_on(&link->client, &link->master);
        pass_on(&link->master, &link->client);
    }
    if (link->client.shut && link->master.shut)
        close_link(forwarder, link);
    else
        watch(forwarder, link);
}

static void welcome(void *host, int connection, const union socket_address *peer)
{
    struct forwarder *forwarder = host;
    struct link *link = calloc(1, sizeof(*link));

    (void)peer;
    if (!link) {
        acceptor_log_shortage(&forwarder->acceptor, ENOMEM);
        fd_close(&connection);
        return;
    }
    link->arrived = clock_now();
    link->client.link = link->master.link = link;
    link->client.fd = connection;
    LIST_INSERT_HEAD(&forwarder->links, link, in_forwarder);
    dial(forwarder, link);
}

int forwarder_serve(struct forwarder *forwarder, struct error *err)
{
    struct epoll_event events[EVENTS_A_TURN];
    int count = epoll_wait(forwarder->acceptor.events, events, EVENTS_A_TURN, 0);
    int result = 0;

    if (count < 0 && errno != EINTR)
        return fail(err, "--loopback cannot wait for its clients: %s", strerror(errno));
    for (int i = 0; i < count && result == 0; i++) {
        void *tag = events[i].data.ptr;
        if (tag == &forwarder->acceptor) {
            result = acceptor_serve(&forwarder->acceptor, err);
        } else if (tag == &forwarder->redial) {
            timer_set(forwarder->redial, 0);
            forwarder->redial_is_set = false;
            dial_held_links(forwarder);
        } else {
            serve_end(forwarder, tag);
        }
    }
    free_closed_links(forwarder);
    return result;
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
    forwarder->redial = acceptor_add_timer(&forwarder->acceptor, &forwarder->redial, err);
    return forwarder->redial < 0 ? -1 : 0;
}

struct forwarder *forwarder_open(int port, const char *master_address, struct error *err)
{
    union socket_address master;

    if (!address_parse(master_address, port, &master)) {
        error_set(err, STATUS_FAILED, "'%s' is not a numeric address", master_address);
        return NULL;
    }
    struct forwarder *forwarder = allocated(malloc(sizeof(*forwarder)), err);
    if (!forwarder)
        return NULL;
    *forwarder = (struct forwarder){
        .acceptor = {.name = "--loopback", .host = forwarder, .welcome = welcome},
        .port = port,
        .lock = -1,
        .listeners = {-1, -1},
        .redial = -1,
    };
    memcpy(forwarder->master, format_host(&master).text, sizeof(forwarder->master));
    if (acceptor_open(&forwarder->acceptor, err) < 0 ||
        (!hosts_have(&forwarder->acceptor.own, &master) && take_port(forwarder, err) < 0)) {
        forwarder_close(forwarder);
        return NULL;
    }
    return forwarder;
}

int forwarder_events(const struct forwarder *forwarder)
{
    return forwarder->acceptor.events;
}

void forwarder_close(struct forwarder *forwarder)
{
    if (!forwarder)
        return;
    for (struct link *link = LIST_FIRST(&forwarder->links); link;
         link = LIST_NEXT(link, in_forwarder))
        close_link(forwarder, link);
    free_closed_links(forwarder);
    acceptor_close(&forwarder->acceptor);
    for (int i = 0; i < ACCEPTOR_LISTENERS_MAX; i++)
        fd_close(&forwarder->listeners[i]);
    fd_close(&forwarder->redial);
    fd_close(&forwarder->lock);
    free(forwarder);
}
