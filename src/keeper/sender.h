/* Sends on a stream socket without waiting: what the socket does not take at once is queued. */
#ifndef RANKUP_KEEPER_SENDER_H
#define RANKUP_KEEPER_SENDER_H

#include <stddef.h>

#include "keeper/loop.h"

/* A send that finds more than this in the queue fails with ENOBUFS. */
enum { SEND_QUEUE_MAX = 64 << 20 };

/* Starts as {.fd, .drained, .context}. */
struct sender {
    int fd;    /* borrowed */
    int error; /* the errno of the first failure, after which nothing is sent */
    /* Called from the loop when the queue is gone, as all is sent or sending has failed. */
    void (*drained)(void *context);
    void *context;
    struct evbuffer *queue; /* NULL while nothing waits */
    struct trigger writable;
};

void sender_send(struct sender *sender, const void *bytes, size_t count);
/* Forgets the queue. */
void sender_close(struct sender *sender);

#endif
