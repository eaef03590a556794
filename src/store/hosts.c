#include "store/hosts.h"

#include <errno.h>
#include <ifaddrs.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "util/memory.h"

enum { IPV4_AT = 12, LOOPBACK_NET = 127 };

struct in6_addr host_of(const union socket_address *address)
{
    struct in6_addr host = {.s6_addr = {[IPV4_AT - 2] = 0xff, 0xff}};

    if (address->any.sa_family == AF_INET6)
        return address->v6.sin6_addr;
    memcpy(host.s6_addr + IPV4_AT, &address->v4.sin_addr, sizeof(address->v4.sin_addr));
    return host;
}

struct host_text format_host(const union socket_address *address)
{
    const struct in6_addr host = host_of(address);
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(&host);
    struct host_text number = {""};

    (void)inet_ntop(ipv4 ? AF_INET : AF_INET6, host.s6_addr + (ipv4 ? IPV4_AT : 0), number.text,
                    sizeof(number.text));
    return number;
}

/* All of 127.0.0.0/8 is one host. */
static struct in6_addr member_for(const union socket_address *address)
{
    struct in6_addr host = host_of(address);

    return IN6_IS_ADDR_V4MAPPED(&host) && host.s6_addr[IPV4_AT] == LOOPBACK_NET ? in6addr_loopback
                                                                                : host;
}

static int compare_members(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct in6_addr));
}

bool hosts_have(const struct hosts *hosts, const union socket_address *address)
{
    const struct in6_addr member = member_for(address);

    return tfind(&member, &hosts->tree, compare_members) != NULL;
}

void hosts_add(struct hosts *hosts, const union socket_address *address)
{
    if (hosts_have(hosts, address))
        return;
    struct in6_addr *member = allocate(1, sizeof(*member));
    *member = member_for(address);
    (void)must_have(tsearch(member, &hosts->tree, compare_members));
}

int hosts_add_own(struct hosts *hosts, struct error *err)
{
    union socket_address address = {.v6 = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback}};
    struct ifaddrs *all;

    hosts_add(hosts, &address);
    if (getifaddrs(&all) < 0)
        return fail(err, "cannot list the network interfaces: %s", strerror(errno));
    for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
        int family = one->ifa_addr ? one->ifa_addr->sa_family : AF_UNSPEC;
        if (family != AF_INET && family != AF_INET6)
            continue;
        memcpy(&address, one->ifa_addr,
               family == AF_INET ? sizeof(address.v4) : sizeof(address.v6));
        hosts_add(hosts, &address);
    }
    freeifaddrs(all);
    return 0;
}

void hosts_free(struct hosts *hosts)
{
    tdestroy(hosts->tree, free);
    hosts->tree = NULL;
}
