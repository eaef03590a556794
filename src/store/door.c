#include "store/door.h"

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
#include "util/say.h"

enum { ACCEPTS_A_TURN = 256, REST = 100, FILES_SPARED = 32 };

int door_watch(const struct door *door, int fd, void *tag, uint32_t *current, uint32_t wanted)
{
    struct epoll_event event = {.events = wanted, .data.ptr = tag};
    int change = !wanted ? EPOLL_CTL_DEL : *current ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

    if (wanted != *current && epoll_ctl(door->events, change, fd, &event) < 0)
        return -1;
    *current = wanted;
    return 0;
}

int door_add_timer(const struct door *door, void *tag, struct error *err)
{
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);

    if (timer < 0)
        return fail(err, "%s cannot make a timer: %s", door->name, strerror(errno));
    if (events_add(door->events, timer, tag, err) < 0)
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

int door_open(struct door *door, struct error *err)
{
    door->diag = door->timer = -1;
    door->events = events_open(err);
    if (door->events < 0)
        return -1;
    door->timer = door_add_timer(door, door, err);
    return door->timer < 0 ? -1 : hosts_add_own(&door->own, err);
}

int door_listen(struct door *door, int listener, struct error *err)
{
    /* Accepted connections inherit the option. */
    port_send_promptly(listener);
    if (events_add(door->events, listener, door, err) < 0)
        return -1;
    if (door->listener_count == 0)
        door->diag = owner_open(listener);
    door->listeners[door->listener_count++] = listener;
    return 0;
}

static bool is_news(bool *told)
{
    bool news = !*told;

    *told = true;
    return news;
}

/* This host comes first: its addresses are among the allowed ones, yet all its users have them. */
static bool admits(struct door *door, int connection, const union socket_address *peer)
{
    struct error why;
    uid_t owner;

    if (!hosts_have(&door->own, peer)) {
        if (hosts_have(&door->allowed, peer))
            return true;
        if (is_news(&door->told_of_stranger))
            say("%s refused %s, which is not an address of this job's nodes; if it is meant to "
                "take part, use --store=engine",
                door->name, format_host(peer).text);
    } else if (owner_find(door->diag, connection, peer, &owner, &why) < 0) {
        if (is_news(&door->told_of_unknown_user))
            say("%s refused a connection from this node, since %s", door->name, why.text);
    } else if (owner == geteuid()) {
        return true;
    } else if (is_news(&door->told_of_user)) {
        say("%s refused a connection of user %u on this node; it serves only user %u", door->name,
            owner, geteuid());
    }
    return false;
}

void door_tell_shortage(struct door *door, int cause)
{
    struct rlimit files;

    if (!is_news(&door->told_of_shortage))
        return;
    if (cause == EMFILE && getrlimit(RLIMIT_NOFILE, &files) == 0)
        say("%s is out of file descriptors, so new clients must wait; raise the hard limit on open "
            "files (ulimit -Hn) above %llu",
            door->name, (unsigned long long)files.rlim_cur);
    else
        say("%s cannot take a client: %s", door->name, strerror(cause));
}

/* A listener that cannot be accepted from stays readable, so it is left alone for a while. */
static int set_resting(struct door *door, bool resting, struct error *err)
{
    for (int i = 0; i < door->listener_count; i++) {
        struct epoll_event event = {.events = resting ? 0 : EPOLLIN, .data.ptr = door};
        if (epoll_ctl(door->events, EPOLL_CTL_MOD, door->listeners[i], &event) < 0)
            return fail(err, "%s cannot watch its port: %s", door->name, strerror(errno));
    }
    timer_set(door->timer, resting ? REST : 0);
    door->resting = resting;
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

static int accept_some(struct door *door, int listener, struct error *err)
{
    for (unsigned left = count_waiting(listener); left > 0; left--) {
        union socket_address peer = {0};
        int connection = accept_sparingly(listener, &peer);
        int cause = connection < 0 ? errno : 0;
        if (cause == EAGAIN)
            break;
        if (cause == EBADF || cause == EINVAL || cause == ENOTSOCK)
            return fail(err, "%s cannot accept: %s", door->name, strerror(cause));
        if (cause == ECONNABORTED ||
            (cause == EMFILE && door->make_room && door->make_room(door->host)))
            continue;
        if (cause) {
            door_tell_shortage(door, cause);
            return set_resting(door, true, err);
        }
        if (admits(door, connection, &peer))
            door->welcome(door->host, connection, &peer);
        else
            fd_close(&connection);
    }
    return 0;
}

int door_serve(struct door *door, struct error *err)
{
    int result = door->resting ? set_resting(door, false, err) : 0;

    for (int i = 0; i < door->listener_count && result == 0; i++)
        result = accept_some(door, door->listeners[i], err);
    return result;
}

void door_close(struct door *door)
{
    fd_close(&door->events);
    fd_close(&door->timer);
    fd_close(&door->diag);
    hosts_free(&door->own);
    hosts_free(&door->allowed);
    for (int i = 0; i < door->listener_count; i++) {
        int connection;
        for (int left = UINT16_MAX;
             left && (connection = accept4(door->listeners[i], NULL, NULL, SOCK_CLOEXEC)) >= 0;
             left--)
            fd_close(&connection);
    }
    door->listener_count = 0;
}
