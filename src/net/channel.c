#include "net/channel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

struct channel channel_on(int fd)
{
    return (struct channel){.fd = fd, .limit = MESSAGE_MAX};
}

void channel_close(struct channel *channel)
{
    fd_close(&channel->fd);
    free(channel->body);
    *channel = channel_on(-1);
}

/* Reads on into the part of the frame that starts at offset. Gives 1 once that part is full. */
static int fill(struct channel *channel, void *part, size_t offset, size_t size, struct error *err)
{
    while (channel->received < offset + size) {
        size_t have = channel->received - offset;
        ssize_t got = recv(channel->fd, (char *)part + have, size - have, MSG_DONTWAIT);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return 0;
        if (got <= 0)
            return fail_with(err, STATUS_DEADLINE, "%s",
                             got ? strerror(errno) : "the connection was closed");
        channel->received += (size_t)got;
    }
    return 1;
}

int channel_read(struct channel *channel, json_t **message, struct error *err)
{
    json_error_t problem;
    uint32_t length;
    int full = fill(channel, channel->header, 0, sizeof(channel->header), err);

    *message = NULL;
    if (full <= 0)
        return full;
    memcpy(&length, channel->header, sizeof(length));
    length = ntohl(length);
    if (length == 0 || length > channel->limit)
        return fail(err, "a message of %u bytes is out of bounds", length);
    if (!channel->body && !(channel->body = malloc(length)))
        return fail_no_memory(err);
    full = fill(channel, channel->body, sizeof(channel->header), length, err);
    if (full <= 0)
        return full;
    *message = json_loadb(channel->body, length, 0, &problem);
    free(channel->body);
    channel->body = NULL;
    channel->received = 0;
    return *message ? 1 : fail(err, "a message is not JSON: %s", problem.text);
}

int channel_await(struct channel *channel, json_t **message, int64_t deadline, struct error *err)
{
    int got;

    while ((got = channel_read(channel, message, err)) == 0) {
        int ready = poll_one(channel->fd, POLLIN, deadline, err);
        if (ready == 0)
            error_set(err, STATUS_DEADLINE, "no answer");
        if (ready <= 0)
            return ready;
    }
    return got;
}

static int send_all(int fd, const char *bytes, size_t count, int64_t deadline, struct error *err)
{
    while (count > 0) {
        ssize_t sent = send(fd, bytes, count, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0) {
            bytes += sent;
            count -= (size_t)sent;
            continue;
        }
        if (errno != EAGAIN && errno != EINTR)
            return fail_with(err, STATUS_DEADLINE, "%s", strerror(errno));
        int ready = poll_one(fd, POLLOUT, deadline, err);
        if (ready <= 0)
            return ready ? -1 : fail_with(err, STATUS_DEADLINE, "the other end does not read");
    }
    return 0;
}

char *channel_frame(json_t *message, size_t *size)
{
    char *body = json_dumps(message, JSON_COMPACT);
    size_t length = body ? strlen(body) : 0;
    uint32_t header = htonl((uint32_t)length);
    char *frame = body ? malloc(sizeof(header) + length + 1) : NULL;

    if (frame)
        memcpy(mempcpy(frame, &header, sizeof(header)), body, length + 1);
    *size = sizeof(header) + length;
    free(body);
    json_decref(message);
    return frame;
}

int channel_send(struct channel *channel, json_t *message, int64_t deadline, struct error *err)
{
    size_t size;
    char *frame = allocated(channel_frame(message, &size), err);
    int result = frame ? send_all(channel->fd, frame, size, deadline, err) : -1;

    free(frame);
    return result;
}

int message_unpack(const json_t *message, struct error *err, const char *format, ...)
{
    json_error_t problem;
    va_list arguments;

    va_start(arguments, format);
    int result = json_vunpack_ex((json_t *)message, &problem, 0, format, arguments);
    va_end(arguments);
    if (result < 0)
        return fail(err, "a peer's message makes no sense (%s); use one rankup on all nodes",
                    problem.text);
    return 0;
}
