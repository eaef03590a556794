/*
 * Runs the store or the forwarder without a job around it, until stdin ends.
 *
 *   serve store [ALLOWED-ADDRESS]...   prints its port; a line on stdin restarts it
 *   serve forward PORT MASTER-ADDRESS  prints PORT
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "net/port.h"
#include "store/forwarder.h"
#include "store/store.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/number.h"

enum happening { FAILURE = -1, END, RESTART, WORK };

static enum happening await(int events, struct error *err)
{
    struct pollfd fds[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                           {.fd = events, .events = POLLIN}};
    char byte;

    if (poll_until(fds, COUNT_OF(fds), NEVER, err) < 0)
        return FAILURE;
    if (!fds[0].revents)
        return WORK;
    return read(STDIN_FILENO, &byte, 1) == 1 ? RESTART : END;
}

static enum happening run_store(int listener, int port, char **allowed, struct error *err)
{
    struct store *store = store_open(listener, err);
    enum happening next = store ? WORK : FAILURE;

    for (; next == WORK && *allowed; allowed++)
        next = store_allow(store, *allowed, err) < 0 ? FAILURE : WORK;
    if (next == WORK)
        (void)dprintf(STDOUT_FILENO, "%d\n", port);
    while (next == WORK && (next = await(store_events(store), err)) == WORK)
        next = store_serve(store, err) < 0 ? FAILURE : WORK;
    store_close(store);
    return next;
}

static enum happening run_forwarder(int port, const char *master, struct error *err)
{
    struct forwarder *forwarder = forwarder_open(port, master, err);
    enum happening next = forwarder ? WORK : FAILURE;

    if (next == WORK)
        (void)dprintf(STDOUT_FILENO, "%d\n", port);
    while (next == WORK && (next = await(forwarder_events(forwarder), err)) == WORK)
        next = forwarder_serve(forwarder, err) < 0 ? FAILURE : WORK;
    forwarder_close(forwarder);
    return next;
}

int main(int argc, char **argv)
{
    struct error err = {.text = "usage: serve store [ADDRESS]... | serve forward PORT ADDRESS"};
    enum happening last = FAILURE;
    long wanted;

    if (argc >= 2 && strcmp(argv[1], "store") == 0) {
        int port, listener = port_listen(&port, &err);
        while (listener >= 0 && (last = run_store(listener, port, argv + 2, &err)) == RESTART)
            continue;
        fd_close(&listener);
    } else if (argc == 4 && strcmp(argv[1], "forward") == 0 &&
               parse_number(argv[2], 1, UINT16_MAX, &wanted)) {
        last = run_forwarder((int)wanted, argv[3], &err);
    }
    if (last == FAILURE)
        log_message("%s", err.text);
    return last == FAILURE;
}
