/* TCP ports: reserving, listening and connecting. */
#ifndef RANKUP_NET_PORT_H
#define RANKUP_NET_PORT_H

#include <stdint.h>

#include "net/address.h"
#include "util/error.h"

/* MASTER_PORT, then two for Megatron's in-process restart, then one for JAX's coordinator. */
enum { RESERVED_PORTS = 4, JAX_PORT_OFFSET = 3, MASTER_PORT_MAX = 65536 - RESERVED_PORTS };

enum { NAMED_PORTS = 16 };

struct reservation {
    int port;
    int busy_neighbour; /* a port above a pinned one that could not be held, or 0 */
    int fds[RESERVED_PORTS + 1];
};

/*
 * Holds wanted, or any free port for 0, and the ports above it. The kernel then gives them to no
 * outgoing connection, yet a server that sets SO_REUSEADDR, as PyTorch does, can listen on them.
 * is_lent: the keeper of an outer rankup holds wanted for this process.
 */
int port_reserve(int wanted, bool is_lent, struct reservation *reservation, struct error *err);
struct reservation port_no_reservation(void);
void port_release(struct reservation *reservation);
/* Listens on *port of every address, or for 0 on a free one, which it sets. Gives the socket. */
int port_listen(int *port, struct error *err);
/* The ports at which a server of that name may be found. It takes the first that is free. */
void port_list_named(const char *name, int ports[NAMED_PORTS]);
/* Starts to connect to a numeric address. Poll the socket for POLLOUT, then call port_connected. */
int port_connect(const char *address, int port, struct error *err);
int port_connected(int fd, struct error *err);
/* Does both. */
int port_await_connected(int fd, int64_t deadline, struct error *err);
/* Serves on a socket that holds a port. */
int port_serve(int fd, struct error *err);
/* Accepts unless that would leave fewer than spare descriptors. -1 with errno, EMFILE for that. */
int port_accept(int listener, int spare, union socket_address *peer);
/* Small messages leave at once. */
void port_send_promptly(int fd);
/* Has the kernel end the connection when the peer has been unreachable for about that long. */
int port_expect_life(int fd, int64_t timeout, struct error *err);

#endif
