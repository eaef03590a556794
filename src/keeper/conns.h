/* Sets of channels that the loop serves. Nothing here waits, but conns_flush. */
#ifndef RANKUP_KEEPER_CONNS_H
#define RANKUP_KEEPER_CONNS_H

#include <jansson.h>
#include <stdbool.h>

#include "keeper/sender.h"
#include "net/channel.h"

struct conn {
    struct channel channel;
    int number;   /* the owner's; -1 on joining a set */
    json_t *note; /* the owner's; released with the connection */
    int64_t opened;
    struct conns *set;
    struct conn *previous, *next;
    struct trigger trigger;
    struct sender sender;
};

/* The owner sets the members up to first, and leaves the rest zero. */
struct conns {
    /* Gives false to hang up. */
    bool (*handle)(void *context, struct conn *conn, json_t *message);
    /* Called last for a connection that has failed, or that either side has hung up; or NULL. */
    void (*lose)(void *context, struct conn *conn, const char *why);
    void *context;
    bool is_paused; /* nothing is read until conns_resume */
    /* A peer is not read from until it has taken its answers. Both ends must not do this. */
    bool has_backpressure;

    struct conn *first, *last; /* in the order of joining */
    int count;
};

/* Takes the socket, which must be non-blocking. */
struct conn *conns_add(struct conns *conns, int fd);
/* Takes the connection from its set. */
void conns_adopt(struct conns *conns, struct conn *conn);
void conns_resume(struct conns *conns);
/* Each takes the reference to message. A failure shows later, as a lost connection. */
void conn_send(struct conn *conn, json_t *message);
void conns_send_all(const struct conns *conns, json_t *message);
/* Takes a channel that is in no set, and closes it after this message. */
void conn_send_last(struct channel *channel, json_t *message);
/* These do not call lose, and are not for a handler's own connection. */
void conn_abort(struct conn *conn);
/* What is queued still gets a few seconds to leave. */
void conns_close(struct conns *conns);
/* Runs the loop until it has. Call it last, when no other trigger is set. */
void conns_flush(void);

#endif
