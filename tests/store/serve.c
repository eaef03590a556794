/*
 * Runs the store or the forwarder without a job around it, until stdin ends.
 *
 *   serve store [ALLOWED-ADDRESS]...   prints its port; a line on stdin restarts it
 *   serve forward PORT MASTER-ADDRESS  prints PORT
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "keeper/forwarder.h"
#include "keeper/loop.h"
#include "net/port.h"
#include "store/store.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/number.h"

enum happening { FAILURE = -1, END, RESTART, WORK };

static enum happening next;

static void read_stdin(void *context)
{
    char byte;

    (void)context;
    next = read(STDIN_FILENO, &byte, 1) == 1 ? RESTART : END;
}

static enum happening serve(int port, struct error *err)
{
    struct trigger input = {.call = read_stdin};

    (void)dprintf(STDOUT_FILENO, "%d\n", port);
    trigger_on_input(&input, STDIN_FILENO);
    for (next = WORK; next == WORK;) {
        if (loop_turn(NEVER, err) < 0)
            next = FAILURE;
    }
    trigger_cancel(&input);
    return next;
}

static void serve_store(void *store)
{
    struct error err;

    if (store_serve(store, &err) < 0)
        loop_fail(&err);
}

static enum happening run_store(int listener, int port, char **allowed, struct error *err)
{
    struct store *store = store_open(listener, err);
    struct trigger work = {.call = serve_store, .context = store};
    enum happening last = store ? WORK : FAILURE;

    for (; last == WORK && *allowed; allowed++)
        last = store_allow(store, *allowed, err) < 0 ? FAILURE : WORK;
    if (last == WORK) {
        trigger_on_input(&work, store_events(store));
        last = serve(port, err);
    }
    trigger_cancel(&work);
    store_close(store);
    return last;
}

static enum happening run_forwarder(int port, const char *master, struct error *err)
{
    struct forwarder *forwarder = forwarder_open(port, master, err);
    enum happening last = forwarder ? serve(port, err) : FAILURE;

    forwarder_close(forwarder);
    return last;
}

int main(int argc, char **argv)
{
    struct error err = {.text = "usage: serve store [ADDRESS]... | serve forward PORT ADDRESS"};
    enum happening last = FAILURE;
    long wanted;

    if (loop_open(&err) < 0) {
        last = FAILURE;
    } else if (argc >= 2 && strcmp(argv[1], "store") == 0) {
        int port = 0, listener = port_listen(&port, &err);
        while (listener >= 0 && (last = run_store(listener, port, argv + 2, &err)) == RESTART)
            continue;
        fd_close(&listener);
    } else if (argc == 4 && strcmp(argv[1], "forward") == 0 &&
               parse_number(argv[2], 1, UINT16_MAX, &wanted)) {
        last = run_forwarder((int)wanted, argv[3], &err);
    }
    loop_close();
    if (last == FAILURE)
        log_message("%s", err.text);
    return last == FAILURE;
}
