/* Sets of IP addresses. */
#ifndef RANKUP_STORE_HOSTS_H
#define RANKUP_STORE_HOSTS_H

#include <stdbool.h>

#include "net/address.h"
#include "util/error.h"

/* Starts as {0}. Ports are ignored. */
struct hosts {
    void *tree;
};

void hosts_add(struct hosts *hosts, const union socket_address *address);
/* Adds this host's addresses, also those of interfaces that are down: they can still be bound. */
int hosts_add_own(struct hosts *hosts, struct error *err);
bool hosts_have(const struct hosts *hosts, const union socket_address *address);
void hosts_free(struct hosts *hosts);

/* IPv4 takes its mapped form, so that an address has one spelling. */
struct in6_addr host_of(const union socket_address *address);

struct host_text {
    char text[INET6_ADDRSTRLEN];
};

struct host_text format_host(const union socket_address *address);

#endif
