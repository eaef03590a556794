#include "store/acceptor.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "net/port.h"
#include "store/owner.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"

enum { ACCEPTS_A_TURN = 256, REST = 100, FILES_SPARED = 32 };

int acceptor_watch(const struct acceptor *acceptor, int fd, void *tag, uint32_t *current,
                   uint32_t wanted)
{
    struct epoll_event event = {.events = wanted, .data.ptr = tag};
    int change = !wanted ? EPOLL_CTL_DEL : *current ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

    if (wanted != *current && epoll_ctl(acceptor->events, change, fd, &event) < 0)
        return -1;
    *current = wanted;
    return 0;
}

int acceptor_add_timer(const struct acceptor *acceptor, void *tag, struct error *err)
{
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);

    if (timer < 0)
        return fail(err, "%s cannot make a timer: %s", acceptor->name, strerror(errno));
    if (events_add(acceptor->events, timer, tag, err) < 0)
        fd_close(&timer);
    return timer;
}

void timer_set(int timer, int milliseconds)
{
    const struct itimerspec once = {
        .it_value = {milliseconds / SECOND, milliseconds % SECOND * 1000000L}};

    /* It fails only for a bad argument. */
    (void)timerfd_settime(timer, 0, &once, NULL);
}

int acceptor_open(struct acceptor *acceptor, struct error *err)
{
    acceptor->diag = acceptor->timer = -1;
    acceptor->events = events_open(err);
    if (acceptor->events < 0)
        return -1;
    acceptor->timer = acceptor_add_timer(acceptor, acceptor, err);
    return acceptor->timer < 0 ? -1 : hosts_add_own(&acceptor->own, err);
}

int acceptor_listen(struct acceptor *acceptor, int listener, struct error *err)
{
    /* Accepted connections inherit the option. */
    port_send_promptly(listener);
    if (events_add(acceptor->events, listener, acceptor, err) < 0)
        return -1;
    if (acceptor->listener_count == 0)
        acceptor->diag = owner_open(listener);
    acceptor->listeners[acceptor->listener_count++] = listener;
    return 0;
}

static bool is_news(bool *told)
{
    bool news = !*told;

    *told = true;
    return news;
}

/* This host comes first: its addresses are among the allowed ones, yet all its users have them. */
static bool admits(struct acceptor *acceptor, int connection, const union socket_address *peer)
{
    struct error why;
    uid_t owner;

    if (!hosts_have(&acceptor->own, peer)) {
        if (hosts_have(&acceptor->allowed, peer))
            return true;
        if (is_news(&acceptor->warned_of_foreign_user))
            log_message(
                "%s refused %s, which is not an address of this job's nodes; if it is meant to "
                "take part, use --store=engine",
                acceptor->name, format_host(peer).text);
    } else if (owner_find(acceptor->diag, connection, peer, &owner, &why) < 0) {
        if (is_news(&acceptor->told_of_unknown_user))
            log_message("%s refused a connection from this node, since %s", acceptor->name,
                        why.text);
    } else if (owner == geteuid()) {
        return true;
    } else if (is_news(&acceptor->told_of_user)) {
        log_message("%s refused a connection of user %u on this node; it serves only user %u",
                    acceptor->name, owner, geteuid());
    }
    return false;
}

void acceptor_log_shortage(struct acceptor *acceptor, int cause)
{
    struct rlimit files;

    if (!is_news(&acceptor->told_of_shortage))
        return;
    if (cause == EMFILE && getrlimit(RLIMIT_NOFILE, &files) == 0)
        log_message(
            "%s is out of file descriptors, so new clients must wait; raise the hard limit on open "
            "files (ulimit -Hn) above %llu",
            acceptor->name, (unsigned long long)files.rlim_cur);
    else
        log_message("%s cannot take a client: %s", acceptor->name, strerror(cause));
}

/* A listener that cannot be accepted from stays readable, so it is left alone for a while. */
static int set_resting(struct acceptor *acceptor, bool resting, struct error *err)
{
    for (int i = 0; i < acceptor->listener_count; i++) {
        struct epoll_event event = {.events = resting ? 0 : EPOLLIN, .data.ptr = acceptor};
        if (epoll_ctl(acceptor->events, EPOLL_CTL_MOD, acceptor->listeners[i], &event) < 0)
            return fail(err, "%s cannot watch its port: %s", acceptor->name, strerror(errno));
    }
    timer_set(acceptor->timer, resting ? REST : 0);
    acceptor->resting = resting;
    return 0;
}

/* An accept that finds nobody costs as much as one that does, and can fail for lack of files. */
static unsigned count_waiting(int listener)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof(info);

    /* For a listener, the kernel puts the length of its queue here. Some sandboxes leave it 0. */
    if (getsockopt(listener, IPPROTO_TCP, TCP_INFO, &info, &size) < 0 || info.tcpi_unacked == 0)
        return poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, 0) != 0;
    return info.tcpi_unacked < ACCEPTS_A_TURN ? info.tcpi_unacked : ACCEPTS_A_TURN;
}

/* Leaves the last descriptors to the keeper's other work. -1 with errno. */
static int accept_sparingly(int listener, union socket_address *peer)
{
    int next = fcntl(listener, F_DUPFD_CLOEXEC, 0);
    socklen_t size = sizeof(*peer);
    struct rlimit files;
    bool spared = next >= 0 && getrlimit(RLIMIT_NOFILE, &files) == 0 &&
                  (rlim_t)next + FILES_SPARED >= files.rlim_cur;

    fd_close(&next);
    errno = EMFILE;
    return spared ? -1 : accept4(listener, &peer->any, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

static int accept_some(struct acceptor *acceptor, int listener, struct error *err)
{
    for (unsigned left = count_waiting(listener); left > 0; left--) {
        union socket_address peer = {0};
        int connection = accept_sparingly(listener, &peer);
        int cause = connection < 0 ? errno : 0;
        if (cause == EAGAIN)
            break;
        if (cause == EBADF || cause == EINVAL || cause == ENOTSOCK)
            return fail(err, "%s cannot accept: %s", acceptor->name, strerror(cause));
        if (cause == ECONNABORTED ||
            (cause == EMFILE && acceptor->make_room && acceptor->make_room(acceptor->host)))
            continue;
        if (cause) {
            acceptor_log_shortage(acceptor, cause);
            return set_resting(acceptor, true, err);
        }
        if (admits(acceptor, connection, &peer))
            acceptor->welcome(acceptor->host, connection, &peer);
        else
            fd_close(&connection);
    }
    return 0;
}

int acceptor_serve(struct acceptor *acceptor, struct error *err)
{
    int result = acceptor->resting ? set_resting(acceptor, false, err) : 0;

    for (int i = 0; i < acceptor->listener_count && result == 0; i++)
        result = accept_some(acceptor, acceptor->listeners[i], err);
    return result;
}

void acceptor_close(struct acceptor *acceptor)
{
    fd_close(&acceptor->events);
    fd_close(&acceptor->timer);
    fd_close(&acceptor->diag);
    hosts_free(&acceptor->own);
    hosts_free(&acceptor->allowed);
    for (int i = 0; i < acceptor->listener_count; i++) {
        int connection;
        for (int left = UINT16_MAX;
             left && (connection = accept4(acceptor->listeners[i], NULL, NULL, SOCK_CLOEXEC)) >= 0;
             left--)
            fd_close(&connection);
    }
    acceptor->listener_count = 0;
}
