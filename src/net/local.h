/* Named Unix sockets between the processes of one node. They are abstract, so no file is left. */
#ifndef RANKUP_NET_LOCAL_H
#define RANKUP_NET_LOCAL_H

#include <sys/types.h>

#include "util/error.h"

struct local_name {
    char text[32];
};

/* What the kernel calls it, without the first zero byte. A name may be longer, so it is a hash. */
struct local_name local_name_of(const char *name);
/* Gives a listener, or -1 with errno EADDRINUSE if the name is taken. It also serves as a lock. */
int local_claim(const char *name, struct error *err);
/* Gives a connection, or -1: errno is ECONNREFUSED or EAGAIN if it is worth trying again. */
int local_connect(const char *name, struct error *err);
/* Gives a connection of this user's, or -1 with errno EAGAIN if none is waiting. */
int local_accept(int listener, struct error *err);
/* The process that made an accepted connection, or 0. */
pid_t local_peer(int fd);

#endif
