#include "lib/dial.h"

#include <errno.h>
#include <string.h>

#include "net/address.h"
#include "util/clock.h"
#include "util/file.h"

int dial_begin(const char *number, int port, struct error *err)
{
    union socket_address address;

    if (!address_parse(number, port, &address))
        return fail(err, "'%s' is not a numeric address", number);
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && (connect(fd, &address.any, sizeof(address)) == 0 || errno == EINPROGRESS))
        return fd;
    error_set(err, STATUS_DEADLINE, "%s", strerror(errno));
    fd_close(&fd);
    return -1;
}

int dial_finish(int fd, int64_t deadline, struct error *err)
{
    int ready = poll_one(fd, POLLOUT, deadline, err);
    int cause = 0;
    socklen_t size = sizeof(cause);

    if (ready <= 0)
        return ready ? -1 : fail_with(err, STATUS_DEADLINE, "no answer");
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &size) < 0)
        cause = errno;
    return cause ? fail_with(err, STATUS_DEADLINE, "%s", strerror(cause)) : 0;
}
