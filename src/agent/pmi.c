#include "agent/pmi.h"

#include <string.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

enum { LINE_MAX_LENGTH = 2048, ANSWER_TIMEOUT = MINUTE };

#define SERVICE "service=rankup"

/* line holds the request, and then the answer. */
static int call(int fd, char line[LINE_MAX_LENGTH], struct error *err)
{
    int64_t deadline = clock_now() + ANSWER_TIMEOUT;
    size_t length = 0;
    ssize_t got = fd_write_all(fd, line, strlen(line)) < 0 ? 0 : 1;

    while (got > 0 && !memchr(line, '\n', length)) {
        got = poll_one(fd, POLLIN, deadline, err) > 0
                  ? read(fd, line + length, LINE_MAX_LENGTH - 1 - length)
                  : 0;
        length += got > 0 ? (size_t)got : 0;
    }
    line[length] = '\0';
    return got > 0 ? 0
                   : fail(err, "the launcher does not answer on PMI_FD; start with srun, or with "
                               "MPICH's or Open MPI's mpiexec");
}

int pmi_publish(int fd, const char *value, struct error *err)
{
    char line[LINE_MAX_LENGTH];

    (void)format_into(line, sizeof(line), "cmd=%spublish_name " SERVICE "%s%s\n", value ? "" : "un",
                      value ? " port=" : "", value ? value : "");
    if (call(fd, line, err) < 0)
        return -1;
    return strstr(line, "rc=0") || strstr(line, "info=ok")
               ? 0
               : fail(err, "the launcher does not take rank 0's address: %.*s",
                      (int)strcspn(line, "\n"), line);
}

int pmi_look_up(int fd, char value[PMI_VALUE_MAX], struct error *err)
{
    char line[LINE_MAX_LENGTH] = "cmd=lookup_name " SERVICE "\n";

    if (call(fd, line, err) < 0)
        return -1;
    const char *port = strstr(line, " port=");
    port = port ? port + strlen(" port=") : "";
    return format_into(value, PMI_VALUE_MAX, "%.*s", (int)strcspn(port, " \n"), port) && value[0];
}

void pmi_abort(int fd, int status)
{
    char line[64];

    /* If this fails, the caller's own exit is all that is left. */
    if (format_into(line, sizeof(line), "cmd=abort exitcode=%d\n", status))
        (void)fd_write_all(fd, line, strlen(line));
}

void pmi_relay(int launcher, int engine)
{
    /* Until the engine speaks, answers are for a script around rankup that runs another program. */
    struct pollfd fds[] = {{.fd = launcher, .events = POLLRDHUP}, {.fd = engine, .events = POLLIN}};
    struct error ignored;
    char block[4096];

    while (poll_until(fds, COUNT_OF(fds), NEVER, &ignored) > 0) {
        bool of_engine = fds[1].revents != 0, has_spoken = fds[0].events == POLLIN;
        ssize_t got = !of_engine && !has_spoken ? 0 : read(fds[of_engine].fd, block, sizeof(block));
        if (got <= 0 && of_engine && !has_spoken)
            fds[1].fd = -1;
        else if (got <= 0 || fd_write_all(fds[!of_engine].fd, block, (size_t)got) < 0)
            return;
        else
            fds[0].events = POLLIN;
    }
}
