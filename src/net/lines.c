#include "net/lines.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "util/clock.h"
#include "util/file.h"

/* Only a peer that has stopped reading makes a send wait at all. */
enum { SEND_PATIENCE = SECOND };

int lines_open(struct lines *lines, struct error *err)
{
    *lines = (struct lines){.events = events_open(err)};
    return lines->events < 0 ? -1 : 0;
}

static int make_room(struct lines *lines, int fd, struct error *err)
{
    if (fd < lines->capacity)
        return 0;
    int capacity = 2 * fd + 16;
    struct line **by_fd = realloc(lines->by_fd, (size_t)capacity * sizeof(struct line *));
    if (!by_fd)
        return fail_no_memory(err);
    for (lines->by_fd = by_fd; lines->capacity < capacity; lines->capacity++)
        by_fd[lines->capacity] = NULL;
    return 0;
}

struct line *lines_add(struct lines *lines, int fd, struct error *err)
{
    struct line *line = allocated(malloc(sizeof(*line)), err);

    if (!line || make_room(lines, fd, err) < 0 || events_add(lines->events, fd, line, err) < 0) {
        free(line);
        fd_close(&fd);
        return NULL;
    }
    *line = (struct line){.channel = channel_on(fd), .number = -1};
    lines->count++;
    return lines->by_fd[fd] = line;
}

static void drop(struct lines *lines, struct line *line)
{
    events_remove(lines->events, line->channel.fd);
    lines->by_fd[line->channel.fd] = NULL;
    lines->count--;
    channel_close(&line->channel);
    json_decref(line->note);
    free(line);
}

int lines_serve(struct lines *lines, const struct lines_listener *listener, struct error *err)
{
    struct epoll_event events[64];
    int count = epoll_wait(lines->events, events, COUNT_OF(events), 0);

    if (count < 0 && errno != EINTR)
        return fail(err, "cannot wait for messages: %s", strerror(errno));
    for (int i = 0; i < count; i++) {
        struct line *line = events[i].data.ptr;
        struct error why;
        json_t *message;
        int got = channel_read(&line->channel, &message, &why);
        if (got > 0 && !listener->hear(listener->context, line, message))
            got = fail(&why, "it sent a message that makes no sense");
        json_decref(message);
        if (got < 0 && listener->lose)
            listener->lose(listener->context, line, why.text);
        if (got < 0)
            drop(lines, line);
    }
    return 0;
}

struct line *lines_find(const struct lines *lines, int fd)
{
    return fd >= 0 && fd < lines->capacity ? lines->by_fd[fd] : NULL;
}

void line_tell(struct line *line, json_t *message)
{
    struct error gone;

    if (channel_send(&line->channel, message, clock_now() + SEND_PATIENCE, &gone) < 0)
        (void)shutdown(line->channel.fd, SHUT_RDWR);
}

void lines_tell_all(const struct lines *lines, json_t *message)
{
    for (int fd = 0; fd < lines->capacity; fd++) {
        if (lines->by_fd[fd])
            line_tell(lines->by_fd[fd], json_incref(message));
    }
    json_decref(message);
}

void lines_close(struct lines *lines)
{
    for (int fd = 0; fd < lines->capacity; fd++) {
        if (lines->by_fd[fd])
            drop(lines, lines->by_fd[fd]);
    }
    free(lines->by_fd);
    fd_close(&lines->events);
    *lines = LINES_CLOSED;
}
