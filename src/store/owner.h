/* Which user holds the far end of a TCP connection within this host. */
#ifndef RANKUP_STORE_OWNER_H
#define RANKUP_STORE_OWNER_H

#include <sys/types.h>

#include "net/address.h"
#include "util/error.h"

/* A sock_diag socket, tried out on listener; or -1, with which owner_find reads /proc/net. */
int owner_open(int listener);
/* Fails if peer's socket is closed already: the kernel then no longer knows. */
int owner_find(int diag, int connection, const union socket_address *peer, uid_t *owner,
               struct error *err);

#endif
