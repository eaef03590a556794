#include "net/conns.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "util/clock.h"
#include "util/file.h"

/* Only a peer that has stopped reading makes a send wait at all. */
enum { SEND_TIMEOUT = SECOND };

int conns_open(struct conns *conns, struct error *err)
{
    *conns = (struct conns){.events = events_open(err)};
    return conns->events < 0 ? -1 : 0;
}

static int make_room(struct conns *conns, int fd, struct error *err)
{
    if (fd < conns->capacity)
        return 0;
    int capacity = 2 * fd + 16;
    struct conn **by_fd = realloc(conns->by_fd, (size_t)capacity * sizeof(struct conn *));
    if (!by_fd)
        return fail_no_memory(err);
    for (conns->by_fd = by_fd; conns->capacity < capacity; conns->capacity++)
        by_fd[conns->capacity] = NULL;
    return 0;
}

struct conn *conns_add(struct conns *conns, int fd, struct error *err)
{
    struct conn *conn = allocated(malloc(sizeof(*conn)), err);

    if (!conn || make_room(conns, fd, err) < 0 || events_add(conns->events, fd, conn, err) < 0) {
        free(conn);
        fd_close(&fd);
        return NULL;
    }
    *conn = (struct conn){.channel = channel_on(fd), .number = -1};
    conns->count++;
    return conns->by_fd[fd] = conn;
}

static void drop(struct conns *conns, struct conn *conn)
{
    events_remove(conns->events, conn->channel.fd);
    conns->by_fd[conn->channel.fd] = NULL;
    conns->count--;
    channel_close(&conn->channel);
    json_decref(conn->note);
    free(conn);
}

int conns_serve(struct conns *conns, const struct conns_listener *listener, struct error *err)
{
    struct epoll_event events[64];
    int count = epoll_wait(conns->events, events, COUNT_OF(events), 0);

    if (count < 0 && errno != EINTR)
        return fail(err, "cannot wait for messages: %s", strerror(errno));
    for (int i = 0; i < count; i++) {
        struct conn *conn = events[i].data.ptr;
        struct error why;
        json_t *message;
        int got = channel_read(&conn->channel, &message, &why);
        if (got > 0 && !listener->handle_message(listener->context, conn, message))
            got = fail(&why, "it sent a message that makes no sense");
        json_decref(message);
        if (got < 0 && listener->lose)
            listener->lose(listener->context, conn, why.text);
        if (got < 0)
            drop(conns, conn);
    }
    return 0;
}

struct conn *conns_find(const struct conns *conns, int fd)
{
    return fd >= 0 && fd < conns->capacity ? conns->by_fd[fd] : NULL;
}

void conn_send(struct conn *conn, json_t *message)
{
    struct error gone;

    if (channel_send(&conn->channel, message, clock_now() + SEND_TIMEOUT, &gone) < 0)
        (void)shutdown(conn->channel.fd, SHUT_RDWR);
}

void conns_send_all(const struct conns *conns, json_t *message)
{
    for (int fd = 0; fd < conns->capacity; fd++) {
        if (conns->by_fd[fd])
            conn_send(conns->by_fd[fd], json_incref(message));
    }
    json_decref(message);
}

void conns_close(struct conns *conns)
{
    for (int fd = 0; fd < conns->capacity; fd++) {
        if (conns->by_fd[fd])
            drop(conns, conns->by_fd[fd]);
    }
    free(conns->by_fd);
    fd_close(&conns->events);
    *conns = CONNS_CLOSED;
}
