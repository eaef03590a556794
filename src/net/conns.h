/* Many channels that one event loop serves. */
#ifndef RANKUP_NET_CONNS_H
#define RANKUP_NET_CONNS_H

#include <jansson.h>
#include <stdbool.h>

#include "net/channel.h"
#include "util/error.h"

struct conn {
    struct channel channel;
    int number;   /* the owner's; -1 at first */
    json_t *note; /* the owner's; released with the line */
};

struct conns {
    int events;          /* readable when conns_serve has work; -1 when closed */
    struct conn **by_fd; /* NULL where there is none */
    int capacity;
    int count;
};

#define CONNS_CLOSED ((struct conns){.events = -1})

struct conns_listener {
    /* Gives false to hang up. */
    bool (*handle_message)(void *context, struct conn *conn, json_t *message);
    /* Called last for a line that either side has hung up; may be NULL. */
    void (*lose)(void *context, struct conn *conn, const char *why);
    void *context;
};

int conns_open(struct conns *conns, struct error *err);
/* Takes the socket, also if it fails. */
struct conn *conns_add(struct conns *conns, int fd, struct error *err);
/* Reads what has come, and never waits. */
int conns_serve(struct conns *conns, const struct conns_listener *listener, struct error *err);
/* The line on that descriptor, or NULL. */
struct conn *conns_find(const struct conns *conns, int fd);
/* Each takes the reference to message. A failure shows as a hang-up in conns_serve. */
void conn_send(struct conn *conn, json_t *message);
void conns_send_all(const struct conns *conns, json_t *message);
void conns_close(struct conns *conns);

#endif
