#include "watcher/lines.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

bool lines_receive(int socket, size_t limit, struct text *unread, struct strlist *lines)
{
    struct text rest = {0};
    char bytes[1 << 14];
    ssize_t got = 0;

    while (unread->length < limit && (got = recv(socket, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0)
        text_add_bytes(unread, bytes, (size_t)got);
    bool is_open = got < 0 && (errno == EAGAIN || errno == EINTR);
    const char *line = text_view(unread);
    for (const char *end; (end = strchr(line, '\n')); line = end + 1)
        strlist_add(lines, "%.*s", (int)(end - line), line);
    text_add(&rest, "%s", line);
    text_free(unread);
    *unread = rest;
    return is_open;
}
