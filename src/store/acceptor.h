/* Accepts the connections of this user on this host, and those of the hosts that are allowed. */
#ifndef RANKUP_STORE_ACCEPTOR_H
#define RANKUP_STORE_ACCEPTOR_H

#include <stdbool.h>
#include <stdint.h>

#include "net/address.h"
#include "store/hosts.h"
#include "util/error.h"

enum { ACCEPTOR_LISTENERS_MAX = 2 };

struct acceptor {
    /* The host sets these before acceptor_open. make_room may be NULL. */
    const char *name;
    void *host;
    void (*welcome)(void *host, int connection, const union socket_address *peer);
    bool (*make_room)(void *host); /* closes a connection that nobody will miss, if there is one */

    int events; /* an epoll, which the host adds its own to. The door's events point at the door */
    struct hosts own;
    struct hosts allowed;
    int listeners[ACCEPTOR_LISTENERS_MAX];
    int listener_count;
    int diag;
    int timer;
    bool resting;
    bool warned_of_foreign_user, told_of_user, told_of_unknown_user, told_of_shortage;
};

/* Call acceptor_close even if it fails. */
int acceptor_open(struct acceptor *acceptor, struct error *err);
/* Borrows the listener. */
int acceptor_listen(struct acceptor *acceptor, int listener, struct error *err);
int acceptor_serve(struct acceptor *acceptor, struct error *err);
/* Says, once, that a connection could not be served for lack of what the errno cause names. */
void acceptor_log_shortage(struct acceptor *acceptor, int cause);
void acceptor_close(struct acceptor *acceptor);

/* Changes the events that fd is watched for from *current to wanted. 0 is none, not even HUP. */
int acceptor_watch(const struct acceptor *acceptor, int fd, void *tag, uint32_t *current,
                   uint32_t wanted);
/* A timerfd whose events point at tag. */
int acceptor_add_timer(const struct acceptor *acceptor, void *tag, struct error *err);
/* Makes it ring once, and forgets an earlier ring. 0 stops it. */
void timer_set(int timer, int milliseconds);

#endif
