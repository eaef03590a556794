/* Accepts the connections of this user on this host, and those of the hosts that are allowed. */
#ifndef RANKUP_STORE_DOOR_H
#define RANKUP_STORE_DOOR_H

#include <stdbool.h>
#include <stdint.h>

#include "net/address.h"
#include "store/hosts.h"
#include "util/error.h"

enum { DOOR_LISTENERS_MAX = 2 };

struct door {
    /* The host sets these before door_open. make_room may be NULL. */
    const char *name;
    void *host;
    void (*welcome)(void *host, int connection, const union socket_address *peer);
    bool (*make_room)(void *host); /* closes a connection that nobody will miss, if there is one */

    int events; /* an epoll, which the host adds its own to. The door's events point at the door */
    struct hosts own;
    struct hosts allowed;
    int listeners[DOOR_LISTENERS_MAX];
    int listener_count;
    int diag;
    int timer;
    bool resting;
    bool told_of_stranger, told_of_user, told_of_unknown_user, told_of_shortage;
};

/* Call door_close even if it fails. */
int door_open(struct door *door, struct error *err);
/* Borrows the listener. */
int door_listen(struct door *door, int listener, struct error *err);
int door_serve(struct door *door, struct error *err);
/* Says, once, that a connection could not be served for lack of what the errno cause names. */
void door_tell_shortage(struct door *door, int cause);
void door_close(struct door *door);

/* Changes the events that fd is watched for from *current to wanted. 0 is none, not even HUP. */
int door_watch(const struct door *door, int fd, void *tag, uint32_t *current, uint32_t wanted);
/* A timerfd whose events point at tag. */
int door_add_timer(const struct door *door, void *tag, struct error *err);
/* Makes it ring once, and forgets an earlier ring. 0 stops it. */
void timer_set(int timer, int milliseconds);

#endif
