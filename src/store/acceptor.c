#include "store/acceptor.h"

#include <errno.h>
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

int acceptor_open(struct acceptor *acceptor, struct error *err)
{
    acceptor->diag = acceptor->timer = -1;
    acceptor->events = events_open(err);
    if (acceptor->events < 0)
        return -1;
    acceptor->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (acceptor->timer < 0)
        return fail(err, "%s cannot make a timer: %s", acceptor->name, strerror(errno));
    if (events_add(acceptor->events, acceptor->timer, acceptor, err) < 0)
        return -1;
    return hosts_add_own(&acceptor->own, err);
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

static bool is_first_time(bool *logged)
{
    bool first = !*logged;

    *logged = true;
    return first;
}

/* This host comes first: its addresses are among the allowed ones, yet all its users have them. */
static bool admits(struct acceptor *acceptor, int connection, const union socket_address *peer)
{
    struct error why;
    uid_t owner;

    if (!hosts_have(&acceptor->own, peer)) {
        if (hosts_have(&acceptor->allowed, peer))
            return true;
        if (is_first_time(&acceptor->logged_foreign_host))
            log_message(
                "%s refused %s, which is not an address of this job's nodes; if it is meant to "
                "take part, use --store=engine",
                acceptor->name, format_host(peer).text);
    } else if (owner_find(acceptor->diag, connection, peer, &owner, &why) < 0) {
        if (is_first_time(&acceptor->logged_unknown_user))
            log_message("%s refused a connection from this node, since %s", acceptor->name,
                        why.text);
    } else if (owner == geteuid()) {
        return true;
    } else if (is_first_time(&acceptor->logged_other_user)) {
        log_message("%s refused a connection of user %u on this node; it serves only user %u",
                    acceptor->name, owner, geteuid());
    }
    return false;
}

void acceptor_log_shortage(struct acceptor *acceptor, int cause)
{
    struct rlimit files;

    if (!is_first_time(&acceptor->logged_shortage))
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
    /* This also forgets an earlier expiry, and fails only for a bad argument. */
    (void)timerfd_settime(acceptor->timer, 0,
                          &(struct itimerspec){.it_value.tv_nsec = resting ? REST * 1000000L : 0},
                          NULL);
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

static int accept_some(struct acceptor *acceptor, int listener, struct error *err)
{
    for (unsigned left = count_waiting(listener); left > 0; left--) {
        union socket_address peer = {0};
        int connection = port_accept(listener, FILES_SPARED, &peer);
        int cause = connection < 0 ? errno : 0;
        if (cause == EAGAIN)
            break;
        if (cause == EBADF || cause == EINVAL || cause == ENOTSOCK)
            return fail(err, "%s cannot accept: %s", acceptor->name, strerror(cause));
        if (cause == ECONNABORTED ||
            (cause == EMFILE && acceptor->make_room && acceptor->make_room(acceptor->context)))
            continue;
        if (cause) {
            acceptor_log_shortage(acceptor, cause);
            return set_resting(acceptor, true, err);
        }
        if (admits(acceptor, connection, &peer))
            acceptor->add_client(acceptor->context, connection, &peer);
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
