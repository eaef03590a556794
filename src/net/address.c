#include "net/address.h"

#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/number.h"
#include "util/text.h"
#include "util/thread.h"

enum { RESOLVER_TIMEOUT = 2 * SECOND };

/* Best first. */
enum merit {
    ONE_NODE_LOOPBACK,
    FABRIC,
    HOST_NAME,
    ORDINARY,
    NOT_FIRST,
    VIRTUAL_BRIDGE,
    IDLE,
    UNUSABLE
};
enum { SCORES = 4 * UNUSABLE };

bool address_parse(const char *number, int port, union socket_address *address)
{
    *address = (union socket_address){.v6 = {.sin6_port = htons((uint16_t)port)}};
    address->any.sa_family = address_is_ipv6(number) ? AF_INET6 : AF_INET;
    if (address_is_ipv6(number))
        return inet_pton(AF_INET6, number, &address->v6.sin6_addr) == 1;
    return inet_pton(AF_INET, number, &address->v4.sin_addr) == 1;
}

bool address_is_ipv6(const char *number)
{
    return strchr(number, ':') != NULL;
}

bool address_is_loopback(const char *number)
{
    return starts_with(number, "127.") || strcmp(number, "::1") == 0;
}

static const unsigned char *bytes_of(const union socket_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return address->v6.sin6_addr.s6_addr;
    return (const unsigned char *)&address->v4.sin_addr;
}

static bool write_number(const struct sockaddr *address, char number[INET6_ADDRSTRLEN])
{
    return address && (address->sa_family == AF_INET || address->sa_family == AF_INET6) &&
           inet_ntop(address->sa_family, bytes_of((const void *)address), number, INET6_ADDRSTRLEN);
}

/* A bare address is a block of one. */
static bool parse_block(const char *cidr, union socket_address *base, long *bits)
{
    char number[INET6_ADDRSTRLEN];
    size_t length = strcspn(cidr, "/");

    *bits = address_is_ipv6(cidr) ? 128 : 32;
    return format_into(number, sizeof(number), "%.*s", (int)length, cidr) &&
           address_parse(number, 0, base) &&
           (!cidr[length] || parse_number(cidr + length + 1, 0, *bits, bits));
}

static bool in_block(const char *number, const char *cidr)
{
    union socket_address address, base;
    long bits;

    if (!parse_block(cidr, &base, &bits) || !address_parse(number, 0, &address) ||
        address.any.sa_family != base.any.sa_family)
        return false;
    for (long bit = 0; bit < bits; bit++) {
        if ((bytes_of(&address)[bit / 8] ^ bytes_of(&base)[bit / 8]) & (0x80 >> bit % 8))
            return false;
    }
    return true;
}

bool address_pattern_is_valid(const char *pattern)
{
    union socket_address base;
    long bits;

    return parse_block(pattern, &base, &bits) ||
           (pattern[0] && strlen(pattern) < IF_NAMESIZE && !strpbrk(pattern, "/ \t"));
}

static int count_bits(const struct sockaddr *mask)
{
    int size = !mask ? 0 : mask->sa_family == AF_INET6 ? 16 : 4;
    int bits = 0;

    for (int i = 0; i < size; i++)
        bits += __builtin_popcount(bytes_of((const void *)mask)[i]);
    return bits;
}

static void add_addresses(struct addresses *addresses, const struct ifaddrs *one, bool idle)
{
    for (; one && addresses->count < ADDRESSES_MAX; one = one->ifa_next) {
        struct address address = {.is_idle = !(one->ifa_flags & IFF_RUNNING),
                                  .prefix = count_bits(one->ifa_netmask)};
        if (address.is_idle == idle && write_number(one->ifa_addr, address.number) &&
            format_into(address.interface, sizeof(address.interface), "%s", one->ifa_name))
            addresses->items[addresses->count++] = address;
    }
}

int addresses_list(struct addresses *addresses, struct error *err)
{
    struct ifaddrs *all;

    if (getifaddrs(&all) < 0)
        return fail(err, "cannot list the network interfaces: %s", strerror(errno));
    addresses->count = 0;
    add_addresses(addresses, all, false);
    /* Last, since Kubernetes keeps thousands on a device that is down. */
    add_addresses(addresses, all, true);
    freeifaddrs(all);
    return 0;
}

static void resolve_host_name(void *answers)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    char host[HOST_NAME_MAX + 1] = "";

    if (gethostname(host, sizeof(host) - 1) < 0 || getaddrinfo(host, NULL, &hints, answers) != 0)
        *(struct addrinfo **)answers = NULL;
}

void addresses_resolve_host_name(struct addresses *addresses)
{
    /* Static, since a resolver that is given up on still writes here. */
    static struct thread resolver;
    static struct addrinfo *answers;
    struct error ignored;

    if (thread_start(&resolver, resolve_host_name, &answers, &ignored) < 0 ||
        poll_one(resolver.done, POLLIN, clock_now() + RESOLVER_TIMEOUT, &ignored) <= 0)
        return;
    thread_finish(&resolver);
    for (const struct addrinfo *answer = answers; answer; answer = answer->ai_next) {
        char number[INET6_ADDRSTRLEN];
        for (int i = 0; write_number(answer->ai_addr, number) && i < addresses->count; i++)
            addresses->items[i].is_host_name |= strcmp(addresses->items[i].number, number) == 0;
    }
    if (answers)
        freeaddrinfo(answers);
}

/* NCCL's grammar: a ^ to exclude, a = for whole names, then a comma list of prefixes. An entry ends
 * at a colon. */
static bool nccl_would_use(const char *setting, const char *interface)
{
    bool exclude = *setting == '^';
    bool exact = setting[exclude] == '=';

    for (setting += exclude + exact; *setting; setting += *setting == ',') {
        size_t length = strcspn(setting, ",:");
        if (length && strncmp(interface, setting, length) == 0 && (!exact || !interface[length]))
            return !exclude;
        setting += strcspn(setting, ",");
    }
    return exclude;
}

/* NCCL ignores a value of one character. */
static bool has_nccl_ifname(const struct address_wish *wish)
{
    return wish->nccl_ifname && strlen(wish->nccl_ifname) > 1;
}

static const struct address *first_nccl_match(const struct addresses *addresses,
                                              const char *setting, const char *family)
{
    for (int i = 0; i < addresses->count; i++) {
        const struct address *address = &addresses->items[i];
        const char *other_family = address_is_ipv6(address->number) ? "AF_INET" : "AF_INET6";
        if (!address->is_idle && nccl_would_use(setting, address->interface) &&
            strcmp(address->number, "::1") != 0 && !(family && strcmp(family, other_family) == 0))
            return address;
    }
    return NULL;
}

static const struct address *first_of_interface(const struct addresses *addresses,
                                                const struct address *address)
{
    char name[IF_NAMESIZE + 1];

    (void)format_into(name, sizeof(name), "=%s", address->interface);
    return first_nccl_match(addresses, name,
                            address_is_ipv6(address->number) ? "AF_INET6" : "AF_INET");
}

bool addresses_is_first(const struct addresses *addresses, const struct address *address)
{
    const struct address *first = first_of_interface(addresses, address);
    char subnet[INET6_ADDRSTRLEN + 8];

    return first &&
           format_into(subnet, sizeof(subnet), "%s/%d", address->number, address->prefix) &&
           in_block(first->number, subnet);
}

static bool is_link_local(const struct address *address)
{
    return in_block(address->number, "169.254.0.0/16") || in_block(address->number, "fe80::/10");
}

static bool hides(const struct address *first, const struct address *address)
{
    return !first ||
           (strcmp(first->number, address->number) != 0 && !address_is_loopback(address->number) &&
            (address_is_loopback(first->number) || is_link_local(first)));
}

static void mark_if_hidden(const struct addresses *addresses, struct address *address)
{
    address->hidden_from_nccl = hides(first_of_interface(addresses, address), address);
    address->hidden_from_gloo = hides(addresses_find(addresses, address->interface), address);
}

static bool is_wished_for(const struct address *address, const struct address_wish *wish)
{
    if (wish->interface)
        return !address->is_idle && (strcmp(address->interface, wish->interface) == 0 ||
                                     in_block(address->number, wish->interface));
    return !has_nccl_ifname(wish) ||
           (!address->is_idle && nccl_would_use(wish->nccl_ifname, address->interface));
}

static enum merit merit_of(const struct addresses *addresses, const struct address *address,
                           bool one_node)
{
    const char *name = address->interface;

    if (is_link_local(address))
        return UNUSABLE;
    if (address_is_loopback(address->number))
        return one_node && !address->is_idle ? ONE_NODE_LOOPBACK : UNUSABLE;
    if (address->is_idle)
        return IDLE;
    if (!addresses_is_first(addresses, address))
        return NOT_FIRST;
    if (starts_with(name, "ib") || starts_with(name, "hsn"))
        return FABRIC;
    for (int i = 0; i < addresses->count; i++) {
        const struct address *other = &addresses->items[i];
        if (other->is_host_name &&
            (other == address || (!addresses_is_first(addresses, other) &&
                                  first_of_interface(addresses, other) == address)))
            return HOST_NAME;
    }
    return starts_with(name, "docker") || starts_with(name, "virbr") ? VIRTUAL_BRIDGE : ORDINARY;
}

/* Lower is better, up to SCORES. */
static int score_of(const struct addresses *addresses, const struct address *address,
                    const struct address_wish *wish)
{
    enum merit merit = merit_of(addresses, address, wish->one_node);
    bool wished_for = is_wished_for(address, wish);

    if (merit == UNUSABLE || (!wished_for && (wish->interface || !wish->only_prefers)))
        return SCORES;
    /* IPv4 wins a tie: many programs put MASTER_ADDR in a URL without brackets. */
    return (wished_for ? 0 : SCORES / 2) + 2 * (int)merit + address_is_ipv6(address->number);
}

static void explain_no_choice(const struct addresses *addresses, const struct address_wish *wish,
                              struct error *err)
{
    const char *usable = wish->one_node ? "usable address" : "address that other nodes can reach";
    struct text have = {0};

    for (int i = 0; i < addresses->count; i++)
        text_add(&have, " %s=%s%s", addresses->items[i].interface, addresses->items[i].number,
                 addresses->items[i].is_idle ? " (down)" : "");
    if (wish->interface || has_nccl_ifname(wish))
        error_set(err, STATUS_FAILED, "%s%s matches no %s; correct it or drop it. This node has:%s",
                  wish->interface ? "--interface " : "NCCL_SOCKET_IFNAME=",
                  wish->interface ? wish->interface : wish->nccl_ifname, usable, text_view(&have));
    else
        error_set(err, STATUS_FAILED, "there is no %s; bring an interface up. This node has:%s",
                  usable, addresses->count ? text_view(&have) : " none");
    text_free(&have);
}

int addresses_choose(const struct addresses *addresses, const struct address_wish *wish,
                     struct address *best, struct error *err)
{
    int scores[ADDRESSES_MAX];
    int count = 0;

    for (int i = 0; i < addresses->count; i++)
        scores[i] = score_of(addresses, &addresses->items[i], wish);
    for (int score = 0; score < SCORES; score++) {
        for (int i = 0; i < addresses->count && count < ROUTES_MAX; i++) {
            const struct address *address = &addresses->items[i];
            /* Most idle devices are unplugged or unused. */
            if (scores[i] == score &&
                (!address->is_idle || address->is_host_name || !count || best[0].is_idle))
                best[count++] = *address;
        }
    }
    for (int i = 0; i < count && !wish->one_node; i++)
        mark_if_hidden(addresses, &best[i]);
    if (!count)
        explain_no_choice(addresses, wish, err);
    return count ? count : -1;
}

const struct address *addresses_nccl_choice(const struct addresses *addresses, const char *ifname,
                                            const char *family)
{
    static const char *const defaults[] = {"ib", "^docker,lo,virbr", "docker", "lo", "virbr"};
    const struct address *choice = NULL;

    if (has_nccl_ifname(&(struct address_wish){.nccl_ifname = ifname}))
        return first_nccl_match(addresses, ifname, family);
    for (size_t i = 0; !choice && i < COUNT_OF(defaults); i++)
        choice = first_nccl_match(addresses, defaults[i], family);
    return choice;
}

const struct address *addresses_find(const struct addresses *addresses, const char *name)
{
    for (int i = 0; i < addresses->count; i++) {
        const struct address *address = &addresses->items[i];
        if (strcmp(address->number, name) == 0 || strcmp(address->interface, name) == 0)
            return address;
    }
    return NULL;
}

static bool write_end(int fd, bool of_peer, char number[INET6_ADDRSTRLEN])
{
    union socket_address end = {0};
    socklen_t size = sizeof(end);

    if ((of_peer ? getpeername(fd, &end.any, &size) : getsockname(fd, &end.any, &size)) < 0)
        return false;
    if (end.any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&end.v6.sin6_addr))
        return inet_ntop(AF_INET, bytes_of(&end) + 12, number, INET6_ADDRSTRLEN) != NULL;
    return write_number(&end.any, number);
}

bool address_of_peer(int fd, char number[INET6_ADDRSTRLEN])
{
    return write_end(fd, true, number);
}

bool address_of_socket(int fd, char number[INET6_ADDRSTRLEN])
{
    return write_end(fd, false, number);
}

int address_resolve(const char *host, struct strlist *numbers, struct error *err)
{
    struct addrinfo *answers = NULL;
    int code = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &answers);

    if (code)
        return fail(err, "cannot resolve %s: %s", host, gai_strerror(code));
    for (const struct addrinfo *answer = answers; answer; answer = answer->ai_next) {
        char number[INET6_ADDRSTRLEN];
        if (write_number(answer->ai_addr, number) && !strlist_has(numbers, number))
            strlist_add(numbers, "%s", number);
    }
    freeaddrinfo(answers);
    return numbers->count ? 0 : fail(err, "%s has no address", host);
}

static bool is_own(const char *number)
{
    struct addresses own;
    struct error unknown;

    return address_is_loopback(number) || strcmp(number, "0.0.0.0") == 0 ||
           strcmp(number, "::") == 0 ||
           (addresses_list(&own, &unknown) == 0 && addresses_find(&own, number));
}

bool address_any_is_own(const struct strlist *numbers)
{
    for (size_t i = 0; i < numbers->count; i++) {
        if (is_own(numbers->items[i]))
            return true;
    }
    return false;
}

bool address_peer_is_own(int fd)
{
    char number[INET6_ADDRSTRLEN];

    return address_of_peer(fd, number) && is_own(number);
}

int address_toward(const char *number, struct address *own, struct error *err)
{
    struct addresses addresses;
    union socket_address address;
    socklen_t size = sizeof(address);

    if (!address_parse(number, 1, &address))
        return fail(err, "'%s' is not a numeric address", number);
    int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool routed = fd >= 0 && connect(fd, &address.any, size) == 0 &&
                  getsockname(fd, &address.any, &size) == 0 &&
                  write_number(&address.any, own->number);
    if (!routed)
        error_set(err, STATUS_DEADLINE, "no route to %s: %s", number, strerror(errno));
    fd_close(&fd);
    if (!routed || addresses_list(&addresses, err) < 0)
        return -1;
    const struct address *found = addresses_find(&addresses, own->number);
    if (!found)
        return fail_with(err, STATUS_DEADLINE, "the route to %s starts at no known address",
                         number);
    *own = *found;
    mark_if_hidden(&addresses, own);
    return 0;
}
