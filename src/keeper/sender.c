#include "keeper/sender.h"

#include <errno.h>
#include <event2/buffer.h>
#include <sys/socket.h>

#include "util/memory.h"

static void send_queued(void *context)
{
    struct sender *sender = context;

    if (evbuffer_write(sender->queue, sender->fd) < 0 && errno != EAGAIN && errno != EINTR)
        sender->error = errno;
    if (sender->error || evbuffer_get_length(sender->queue) == 0) {
        sender_close(sender);
        sender->drained(sender->context);
    }
}

void sender_send(struct sender *sender, const void *bytes, size_t count)
{
    ssize_t sent = 0;

    if (sender->error)
        return;
    if (!sender->queue && (sent = send(sender->fd, bytes, count, MSG_DONTWAIT)) < 0) {
        sender->error = errno == EAGAIN || errno == EINTR ? 0 : errno;
        sent = 0;
    }
    if (sender->error || (size_t)sent == count)
        return;
    if (!sender->queue) {
        sender->queue = must_have(evbuffer_new());
        sender->writable = (struct trigger){.call = send_queued, .context = sender};
        trigger_on_output(&sender->writable, sender->fd);
    }
    if (evbuffer_get_length(sender->queue) > SEND_QUEUE_MAX ||
        evbuffer_add(sender->queue, (const char *)bytes + sent, count - (size_t)sent) < 0) {
        sender->error = ENOBUFS;
        sender_close(sender);
    }
}

void sender_close(struct sender *sender)
{
    trigger_cancel(&sender->writable);
    if (sender->queue)
        evbuffer_free(sender->queue);
    sender->queue = NULL;
}
