#include "net/local.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "util/file.h"
#include "util/text.h"

enum { SOCKET_FLAGS = SOCK_CLOEXEC | SOCK_NONBLOCK };

struct local_name local_name_of(const char *name)
{
    struct local_name hashed;

    (void)format_into(hashed.text, sizeof(hashed.text), "rankup-%016" PRIx64, hash_string(name));
    return hashed;
}

static socklen_t address_of(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    char *path = address->sun_path + 1;
    (void)format_into(path, sizeof(address->sun_path) - 1, "%s", local_name_of(name).text);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(path));
}

static struct ucred peer_of(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return (struct ucred){.uid = (uid_t)-1};
    return peer;
}

static bool peer_is_this_user(int fd)
{
    return peer_of(fd).uid == geteuid();
}

pid_t local_peer(int fd)
{
    return peer_of(fd).pid;
}

static int give_up(int fd, const char *action, struct error *err)
{
    int cause = errno;

    fd_close(&fd);
    error_set(err, STATUS_FAILED, "cannot %s the node's socket: %s", action, strerror(cause));
    errno = cause;
    return -1;
}

int local_claim(const char *name, struct error *err)
{
    struct sockaddr_un address;
    socklen_t size = address_of(name, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0)
        return give_up(fd, "open", err);
    return fd;
}

int local_connect(const char *name, struct error *err)
{
    struct sockaddr_un address;
    socklen_t size = address_of(name, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);

    if (fd < 0 || connect(fd, (struct sockaddr *)&address, size) < 0)
        return give_up(fd, "connect to", err);
    if (!peer_is_this_user(fd)) {
        fd_close(&fd);
        error_set(err, STATUS_FAILED,
                  "another user holds this job's socket @%s; tell the node's admin",
                  address.sun_path + 1);
        errno = EPERM;
    }
    return fd;
}

int local_accept(int listener, struct error *err)
{
    int fd = accept4(listener, NULL, NULL, SOCKET_FLAGS);

    if (fd >= 0 && !peer_is_this_user(fd)) {
        fd_close(&fd);
        errno = EAGAIN;
    }
    return fd < 0 ? give_up(fd, "accept on", err) : fd;
}
