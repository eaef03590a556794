/* Accepts the connections of this user on this host, and those of the hosts that are allowed. */
#ifndef RANKUP_STORE_ACCEPTOR_H
#define RANKUP_STORE_ACCEPTOR_H

#include <stdbool.h>

#include "net/address.h"
#include "store/hosts.h"
#include "util/error.h"

enum { ACCEPTOR_LISTENERS_MAX = 2 };

struct acceptor {
    /* The owner sets these before acceptor_open. make_room may be NULL. */
    const char *name;
    void *context;
    void (*add_client)(void *context, int connection, const union socket_address *peer);
    bool (*make_room)(
        void *context); /* closes a connection that nobody will miss, if there is one */

    int events; /* an epoll, which the owner may add to. The acceptor's events point at it */
    struct hosts own;
    struct hosts allowed;
    int listeners[ACCEPTOR_LISTENERS_MAX];
    int listener_count;
    int diag;
    int timer;
    bool resting;
    bool logged_foreign_host, logged_other_user, logged_unknown_user, logged_shortage;
};

/* Call acceptor_close even if it fails. */
int acceptor_open(struct acceptor *acceptor, struct error *err);
/* Borrows the listener. */
int acceptor_listen(struct acceptor *acceptor, int listener, struct error *err);
int acceptor_serve(struct acceptor *acceptor, struct error *err);
/* Logs, once, that a connection could not be served for lack of what the errno cause names. */
void acceptor_log_shortage(struct acceptor *acceptor, int cause);
void acceptor_close(struct acceptor *acceptor);

#endif
