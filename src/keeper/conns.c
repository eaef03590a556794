#include "keeper/conns.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "util/clock.h"
#include "util/memory.h"

enum { FLUSH_TIMEOUT = 5 * SECOND };

/* Those that are closed but for their queues. The trigger of each is its deadline. */
static struct conns closing = {.is_paused = true};

static void leave_set(struct conn *conn)
{
    struct conns *conns = conn->set;

    *(conn->previous ? &conn->previous->next : &conns->first) = conn->next;
    *(conn->next ? &conn->next->previous : &conns->last) = conn->previous;
    conns->count--;
}

static void update_reading(struct conn *conn)
{
    if (conn->set->is_paused || (conn->set->has_backpressure && conn->sender.queue))
        trigger_cancel(&conn->trigger);
    else if (!conn->trigger.event)
        trigger_on_input(&conn->trigger, conn->channel.fd);
}

void conns_adopt(struct conns *conns, struct conn *conn)
{
    if (conn->set)
        leave_set(conn);
    conn->set = conns;
    conn->number = -1;
    conn->previous = conns->last;
    conn->next = NULL;
    *(conns->last ? &conns->last->next : &conns->first) = conn;
    conns->last = conn;
    conns->count++;
    update_reading(conn);
}

void conns_resume(struct conns *conns)
{
    conns->is_paused = false;
    for (struct conn *conn = conns->first; conn; conn = conn->next)
        update_reading(conn);
}

void conn_abort(struct conn *conn)
{
    leave_set(conn);
    trigger_cancel(&conn->trigger);
    sender_close(&conn->sender);
    channel_close(&conn->channel);
    json_decref(conn->note);
    free(conn);
}

static void give_up(void *conn)
{
    conn_abort(conn);
}

static void close_conn(struct conn *conn)
{
    if (!conn->sender.queue) {
        conn_abort(conn);
        return;
    }
    conns_adopt(&closing, conn);
    conn->trigger.call = give_up;
    trigger_at(&conn->trigger, clock_now() + FLUSH_TIMEOUT);
}

static void receive(void *context)
{
    struct conn *conn = context;
    struct error why;
    json_t *message;
    int got = channel_read(&conn->channel, &message, &why);

    if (got > 0 && !conn->set->handle(conn->set->context, conn, message))
        got = fail(&why, "it sent a message that makes no sense");
    json_decref(message);
    if (got >= 0)
        return;
    /* A failed send has used up the socket's error. EPIPE means that none was left. */
    int cause = conn->sender.error;
    if (cause && cause != EPIPE)
        error_set(&why, STATUS_DEADLINE, "%s",
                  cause == ENOBUFS ? "the other end does not read" : strerror(cause));
    if (conn->set->lose)
        conn->set->lose(conn->set->context, conn, why.text);
    close_conn(conn);
}

static void after_sending(void *context)
{
    struct conn *conn = context;

    if (conn->set == &closing) {
        conn_abort(conn);
        return;
    }
    /* receive takes what has come, and then finds the end. */
    if (conn->sender.error)
        (void)shutdown(conn->channel.fd, SHUT_RDWR);
    update_reading(conn);
}

struct conn *conns_add(struct conns *conns, int fd)
{
    struct conn *conn = allocate(1, sizeof(*conn));

    *conn = (struct conn){.channel = channel_on(fd),
                          .opened = clock_now(),
                          .trigger = {.call = receive, .context = conn},
                          .sender = {.fd = fd, .drained = after_sending, .context = conn}};
    conns_adopt(conns, conn);
    return conn;
}

/* Sends to the connections from first up to end. */
static void send_to(struct conn *first, const struct conn *end, json_t *message)
{
    size_t size;
    char *frame = channel_frame(message, &size);

    for (struct conn *conn = first, *next; conn != end; conn = next) {
        next = conn->next;
        if (frame)
            sender_send(&conn->sender, frame, size);
        else
            conn->sender.error = EINVAL;
        after_sending(conn);
    }
    free(frame);
}

void conn_send(struct conn *conn, json_t *message)
{
    send_to(conn, conn->next, message);
}

void conns_send_all(const struct conns *conns, json_t *message)
{
    send_to(conns->first, NULL, message);
}

void conns_close(struct conns *conns)
{
    for (struct conn *conn = conns->first, *next; conn; conn = next) {
        next = conn->next;
        close_conn(conn);
    }
}

void conn_send_last(struct channel *channel, json_t *message)
{
    struct conns alone = {.is_paused = true};

    conn_send(conns_add(&alone, channel->fd), message);
    conns_close(&alone);
    channel->fd = -1;
}

void conns_flush(void)
{
    struct error ignored;

    while (closing.count && loop_turn(NEVER, &ignored) == 0)
        continue;
}
