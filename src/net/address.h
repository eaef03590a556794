/* This node's addresses, and which of them the job should meet on. */
#ifndef RANKUP_NET_ADDRESS_H
#define RANKUP_NET_ADDRESS_H

#include <arpa/inet.h>
#include <net/if.h>
#include <stdbool.h>

#include "util/error.h"
#include "util/strlist.h"

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct address {
    char interface[IF_NAMESIZE];
    char number[INET6_ADDRSTRLEN];
    bool is_host_name; /* the host's name resolves to it */
    bool is_idle;      /* its device is down or has no carrier, yet other devices lead to it */
    int prefix;        /* the length of its subnet's mask */
    /*
     * NCCL and gloo are told an interface, and take its first address. These say that that is of no
     * use to other nodes, as on lo. addresses_choose and address_toward set them.
     */
    bool hidden_from_nccl;
    bool hidden_from_gloo;
};

/* Rank 0 offers the job its best ROUTES_MAX addresses. */
enum { ADDRESSES_MAX = 1024, ROUTES_MAX = 16 };

struct addresses {
    struct address items[ADDRESSES_MAX];
    int count;
};

struct address_wish {
    const char *interface;   /* --interface: a name or a CIDR block; or NULL */
    const char *nccl_ifname; /* NCCL_SOCKET_IFNAME, or NULL */
    bool only_prefers;       /* nccl_ifname puts other addresses last, and rules none out */
    bool one_node;
};

bool address_parse(const char *number, int port, union socket_address *address);
bool address_is_ipv6(const char *number);
bool address_is_loopback(const char *number);
/* Whether string has the form of an interface name or a CIDR block. */
bool address_pattern_is_valid(const char *pattern);

int addresses_list(struct addresses *addresses, struct error *err);
/* Sets is_host_name. A resolver that fails or is slow only leaves it unset. Once a process. */
void addresses_resolve_host_name(struct addresses *addresses);
/* Pure. Fills best, which has room for ROUTES_MAX, in order. Gives their number, or -1 for none. */
int addresses_choose(const struct addresses *addresses, const struct address_wish *wish,
                     struct address *best, struct error *err);
/* Pure. The address that NCCL takes by itself, given its two variables, which may be NULL. */
const struct address *addresses_nccl_choice(const struct addresses *addresses, const char *ifname,
                                            const char *family);
/* Pure. Whether the name of its interface gives NCCL this address, or one of the same subnet. */
bool addresses_is_first(const struct addresses *addresses, const struct address *address);
/* Pure. The first entry with that numeric address or interface, or NULL. */
const struct address *addresses_find(const struct addresses *addresses, const char *name);
/* Adds the numeric addresses of a host that the list lacks. It may block. */
int address_resolve(const char *host, struct strlist *numbers, struct error *err);
bool address_any_is_own(const struct strlist *numbers);
/* Whether a connection's other end has an address of this machine's. */
bool address_peer_is_own(int fd);
/* The numeric address of a connection's other end. */
bool address_of_peer(int fd, char number[INET6_ADDRSTRLEN]);
/* The same for its own end. */
bool address_of_socket(int fd, char number[INET6_ADDRSTRLEN]);
/* This node's own end of the route to a numeric address. Sends nothing. */
int address_toward(const char *number, struct address *own, struct error *err);

#endif
