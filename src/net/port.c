#include "net/port.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/local.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

enum { SOCKET_TYPE = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK };
/* The keeper of the last run on a pinned port may need a moment to see that its job has ended. */
enum { HANDOVER_TIMEOUT = 2 * SECOND, HANDOVER_POLL = 10 };
enum { LOW_PORT = 20000, LOW_PORTS = 9000 };
enum { RESERVE_TRIES = 200, KERNEL_TRIES = 50, LOCK_SLOT = RESERVED_PORTS };

static int set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value));
}

/* Binds *port on every address, IPv6 too where the kernel has it. -1 with errno on failure. */
static int bind_everywhere(int *port, bool reuse)
{
    union socket_address address = {
        .v6 = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)*port)}};
    socklen_t size = sizeof(address.v6);
    int fd = socket(AF_INET6, SOCKET_TYPE, 0);

    if (fd < 0 || set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0) < 0) {
        fd_close(&fd);
        fd = socket(AF_INET, SOCKET_TYPE, 0);
        address.any.sa_family = AF_INET;
        size = sizeof(address.v4);
    }
    if (fd < 0 || set_option(fd, SOL_SOCKET, SO_REUSEADDR, reuse) < 0 ||
        bind(fd, &address.any, size) < 0 || getsockname(fd, &address.any, &size) < 0) {
        int cause = errno;
        fd_close(&fd);
        errno = cause;
        return -1;
    }
    /* Both families keep the port at the same offset. */
    *port = ntohs(address.v6.sin6_port);
    return fd;
}

/* Binding without SO_REUSEADDR proves that the port is unused; setting it lets the engine in. */
static int hold(int *port, bool pinned)
{
    int fd = bind_everywhere(port, false);

    /* A port that the user pinned may be in TIME_WAIT from their last run, which is harmless. */
    if (fd < 0 && pinned && errno == EADDRINUSE)
        fd = bind_everywhere(port, true);
    if (fd >= 0 && set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0)
        fd_close(&fd);
    return fd;
}

struct reservation port_no_reservation(void)
{
    struct reservation none = {0};

    for (size_t i = 0; i < COUNT_OF(none.fds); i++)
        none.fds[i] = -1;
    return none;
}

/* -1 with errno if the first port cannot be had. */
static int hold_run(int first, bool pinned, bool is_lent, struct reservation *reservation,
                    struct error *err)
{
    char lock[32];

    *reservation = port_no_reservation();
    reservation->port = first;
    reservation->fds[0] = hold(&reservation->port, pinned);
    if (reservation->fds[0] < 0)
        return -1;
    /* Another keeper's reservation looks like TIME_WAIT, so keepers also lock the number. */
    (void)format_into(lock, sizeof(lock), "port %d", reservation->port);
    reservation->fds[LOCK_SLOT] = local_claim(lock, err);
    if (reservation->fds[LOCK_SLOT] < 0 && !is_lent)
        return -1;
    for (int i = 1; i < RESERVED_PORTS; i++) {
        int port = reservation->port + i;
        if (port > UINT16_MAX || (reservation->fds[i] = hold(&port, pinned)) < 0)
            reservation->busy_neighbour = port;
    }
    return 0;
}

/* On a busy node every other one of the kernel's ports is taken, but not those below its range. */
static int low_port(int tries)
{
    return LOW_PORT + (int)((getpid() * 7919L + tries * 401L) % LOW_PORTS);
}

int port_reserve(int wanted, bool is_lent, struct reservation *reservation, struct error *err)
{
    int64_t give_up = clock_now() + HANDOVER_TIMEOUT;
    int cause = 0;

    for (int tries = 0; tries < RESERVE_TRIES; tries++) {
        int first = wanted || tries < KERNEL_TRIES ? wanted : low_port(tries);
        int result = hold_run(first, wanted != 0, is_lent, reservation, err);
        if (result == 0 && (wanted || !reservation->busy_neighbour))
            return 0;
        cause = result < 0 ? errno : EADDRINUSE;
        bool only_locked = reservation->fds[0] >= 0;
        port_release(reservation);
        if (wanted && (!only_locked || clock_now() >= give_up))
            break;
        if (wanted)
            sleep_until(clock_now() + HANDOVER_POLL);
    }
    if (wanted)
        return fail(err,
                    "cannot reserve port %d: %s; choose another --port, or leave it out to get a "
                    "free one",
                    wanted, strerror(cause));
    return fail(err, "cannot reserve %d ports in a row: %s; name a free one with --port",
                RESERVED_PORTS, strerror(cause));
}

void port_release(struct reservation *reservation)
{
    for (size_t i = 0; i < COUNT_OF(reservation->fds); i++)
        fd_close(&reservation->fds[i]);
}

int port_serve(int fd, struct error *err)
{
    /* The kernel cuts the backlog down to its own limit. */
    if (fd < 0 || listen(fd, UINT16_MAX) < 0)
        return fail(err, "cannot listen on a port: %s", strerror(errno));
    return 0;
}

int port_listen(int *port, struct error *err)
{
    int fd = bind_everywhere(port, *port != 0);

    if (port_serve(fd, err) < 0)
        fd_close(&fd);
    return fd;
}

void port_list_named(const char *name, int ports[NAMED_PORTS])
{
    /* Below the kernel's range for outgoing connections. */
    enum { FIRST = 10000, RANGE = 22000 };
    uint64_t hash = hash_string(name);

    for (int i = 0; i < NAMED_PORTS; i++) {
        hash = hash * UINT64_C(6364136223846793005) + 1;
        ports[i] = FIRST + (int)((hash >> 33) % RANGE);
    }
}

int port_accept(int listener, int spare, union socket_address *peer)
{
    /* The kernel gives out the lowest free descriptor. */
    int next = fcntl(listener, F_DUPFD_CLOEXEC, 0);
    bool is_spared = next >= 0 && next + spare >= getdtablesize();
    socklen_t size = sizeof(*peer);

    fd_close(&next);
    errno = EMFILE;
    return is_spared ? -1 : accept4(listener, &peer->any, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

void port_send_promptly(int fd)
{
    /* A failure costs only time. */
    (void)set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

int port_expect_life(int fd, int64_t timeout, struct error *err)
{
    /* The kernel takes whole seconds, and no more than nine hours. */
    int interval = (int)earlier(later(timeout / SECOND / 6, 1), HOUR / SECOND);

    if (set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) < 0 ||
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, interval) < 0 ||
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval) < 0 ||
        set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)earlier(timeout, INT32_MAX)) < 0)
        return fail(err, "cannot set a connection's time-out: %s", strerror(errno));
    return 0;
}

int port_connect(const char *address, int port, struct error *err)
{
    union socket_address target;

    if (!address_parse(address, port, &target))
        return fail(err, "'%s' is not a numeric address", address);
    int fd = socket(target.any.sa_family, SOCKET_TYPE, 0);
    if (fd < 0 || (connect(fd, &target.any, sizeof(target)) < 0 && errno != EINPROGRESS)) {
        error_set(err, STATUS_DEADLINE, "%s", strerror(errno));
        fd_close(&fd);
    }
    port_send_promptly(fd);
    return fd;
}

int port_connected(int fd, struct error *err)
{
    int cause = 0;
    socklen_t size = sizeof(cause);

    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &size) < 0)
        cause = errno;
    return cause ? fail_with(err, STATUS_DEADLINE, "%s", strerror(cause)) : 0;
}

int port_await_connected(int fd, int64_t deadline, struct error *err)
{
    int ready = poll_one(fd, POLLOUT, deadline, err);

    if (ready <= 0)
        return ready ? -1 : fail_with(err, STATUS_DEADLINE, "no answer");
    return port_connected(fd, err);
}
