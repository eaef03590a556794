#include "store/owner.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "store/hosts.h"
#include "util/file.h"
#include "util/text.h"

enum { WORDS = 4 };

struct socket_info {
    bool found;
    bool listens;
    bool has_file;
    uid_t uid;
};

/* The kernel answers within the send, so nothing is waited for. -1 with errno. */
static int ask_kernel(int diag, const union socket_address *from, const union socket_address *to,
                      struct socket_info *seen)
{
    const struct in6_addr source = host_of(from), target = host_of(to);
    int first = IN6_IS_ADDR_V4MAPPED(&source) ? WORDS - 1 : 0;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {sizeof(question), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
        {.sdiag_family = first ? AF_INET : AF_INET6,
         .sdiag_protocol = IPPROTO_TCP,
         .id = {.idiag_sport = from->v6.sin6_port,
                .idiag_dport = to->v6.sin6_port,
                .idiag_if = first ? 0 : from->v6.sin6_scope_id,
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer = {0};

    for (int i = first; i < WORDS; i++) {
        question.body.id.idiag_src[i - first] = source.s6_addr32[i];
        question.body.id.idiag_dst[i - first] = target.s6_addr32[i];
    }
    if (send(diag, &question, sizeof(question), 0) < 0 ||
        recv(diag, &answer, sizeof(answer), MSG_DONTWAIT) < 0)
        return -1;
    *seen = (struct socket_info){.found = answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY,
                                 .listens = answer.body.idiag_state == TCP_LISTEN,
                                 .has_file = answer.body.idiag_inode != 0,
                                 .uid = answer.body.idiag_uid};
    return 0;
}

/* As /proc/net prints an end: the address's words from first on, and the port. */
static void add_end(struct text *text, const union socket_address *end, int first)
{
    const struct in6_addr host = host_of(end);

    for (int i = first; i < WORDS; i++)
        text_add(text, "%08X", host.s6_addr32[i]);
    text_add(text, ":%04X ", ntohs(end->v6.sin6_port));
}

/* -1 with errno. */
static int search_table(const char *path, int first, const union socket_address *from,
                        const union socket_address *to, struct socket_info *seen)
{
    FILE *table = fopen(path, "re");
    struct text ends = {0};
    char line[512], uid[16], inode[24];

    if (!table)
        return -1;
    text_add(&ends, ": ");
    add_end(&ends, from, first);
    add_end(&ends, to, first);
    while (!seen->found && fgets(line, sizeof(line), table)) {
        const char *match = strstr(line, ends.data);
        if (match && sscanf(match + ends.length, "%*s %*s %*s %*s %15s %*s %23s", uid, inode) == 2)
            *seen = (struct socket_info){.found = true,
                                         .has_file = strcmp(inode, "0") != 0,
                                         .uid = (uid_t)strtoul(uid, NULL, 10)};
    }
    text_free(&ends);
    (void)fclose(table);
    return 0;
}

static int search_proc(const union socket_address *from, const union socket_address *to,
                       struct socket_info *seen)
{
    const struct in6_addr source = host_of(from);
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(&source);

    if (ipv4 && search_table("/proc/net/tcp", WORDS - 1, from, to, seen) < 0)
        return -1;
    /* An IPv6 socket can hold an IPv4 connection, as PyTorch's does. */
    if (!seen->found && search_table("/proc/net/tcp6", 0, from, to, seen) < 0 && !ipv4)
        return -1;
    return 0;
}

int owner_open(int listener)
{
    int diag = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    union socket_address own = {0};
    socklen_t size = sizeof(own);
    struct socket_info seen = {0};

    /* A kernel without tcp_diag answers as if the socket did not exist. */
    if (diag >= 0 && (getsockname(listener, &own.any, &size) < 0 ||
                      ask_kernel(diag, &own, &own, &seen) < 0 || !seen.found))
        fd_close(&diag);
    return diag;
}

int owner_find(int diag, int connection, const union socket_address *peer, uid_t *owner,
               struct error *err)
{
    union socket_address own = {0};
    socklen_t size = sizeof(own);
    struct socket_info seen = {0};

    if (getsockname(connection, &own.any, &size) < 0 ||
        (diag >= 0 ? ask_kernel(diag, peer, &own, &seen) : search_proc(peer, &own, &seen)) < 0)
        return fail(err,
                    "%s does not tell whose it is (%s); use --store=engine, without --loopback",
                    diag >= 0 ? "sock_diag" : "/proc/net", strerror(errno));
    /* For a connection that is gone the kernel offers a listener; a closed one reads as root's. */
    if (!seen.found || seen.listens || (!seen.has_file && seen.uid == 0))
        return fail(err, "it was closed before its owner could be checked");
    *owner = seen.uid;
    return 0;
}
