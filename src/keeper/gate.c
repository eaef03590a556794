#include "keeper/gate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "net/port.h"
#include "util/file.h"
#include "util/json.h"

enum { STRANGERS_MAX = 256, GREETING_MAX = 256 };

int gate_open(struct gate *gate, int listener, const char *secret, int callers, struct error *err)
{
    int capacity = callers + STRANGERS_MAX;

    *gate = (struct gate){
        .events = events_open(err),
        .listener = listener,
        .secret = secret,
        .strangers = allocated(calloc((size_t)capacity, sizeof(struct channel)), err),
    };
    if (gate->events < 0 || !gate->strangers)
        return -1;
    for (; gate->capacity < capacity; gate->capacity++)
        gate->strangers[gate->capacity] = channel_on(-1);
    return events_add(gate->events, listener, NULL, err);
}

void gate_close(struct gate *gate)
{
    for (int i = 0; i < gate->capacity; i++)
        channel_close(&gate->strangers[i]);
    free(gate->strangers);
    fd_close(&gate->events);
    fd_close(&gate->listener);
    *gate = GATE_CLOSED;
}

/* Takes as long for a near miss as for a far one. */
static bool shows_half(const json_t *message, const char *half)
{
    const char *shown = string_in(message, "secret");
    int difference = 0;

    if (!shown || strlen(shown) != SECRET_HALF)
        return false;
    for (int i = 0; i < SECRET_HALF; i++)
        difference |= shown[i] ^ half[i];
    return difference == 0;
}

json_t *gate_greeting(const char *secret, const char *role, int number)
{
    return json_pack("{ss#sssi}", "secret", secret, SECRET_HALF, "role", role, "number", number);
}

bool gate_is_proof(const char *secret, const json_t *answer)
{
    return shows_half(answer, secret + SECRET_HALF);
}

static void turn_away(const struct gate *gate, struct channel *stranger)
{
    if (stranger->fd >= 0)
        events_remove(gate->events, stranger->fd);
    channel_close(stranger);
}

static bool turn_away_oldest(struct gate *gate)
{
    for (int i = 0; i < gate->capacity; i++) {
        struct channel *stranger = &gate->strangers[(gate->next + i) % gate->capacity];
        if (stranger->fd >= 0) {
            turn_away(gate, stranger);
            return true;
        }
    }
    return false;
}

static int accept_one(struct gate *gate, struct error *err)
{
    int fd = accept4(gate->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    int cause = errno;

    if (fd < 0 && (cause == EMFILE || cause == ENFILE || cause == ENOMEM || cause == ENOBUFS) &&
        !turn_away_oldest(gate))
        return fail(err, "cannot accept a connection: %s; raise ulimit -Hn", strerror(cause));
    if (fd < 0)
        return 0;
    struct channel *stranger = &gate->strangers[gate->next];
    gate->next = (gate->next + 1) % gate->capacity;
    turn_away(gate, stranger);
    *stranger = channel_on(fd);
    stranger->limit = GREETING_MAX;
    return events_add(gate->events, fd, stranger, err);
}

static int hear(struct gate *gate, struct channel *stranger, gate_admit *admit, void *context,
                struct error *err)
{
    struct error gone;
    json_t *greeting = NULL;
    int got = stranger->fd < 0 ? 0 : channel_read(stranger, &greeting, &gone);
    int result = 0;

    if (got > 0 && shows_half(greeting, gate->secret) &&
        channel_send(stranger, json_pack("{ss}", "secret", gate->secret + SECRET_HALF), 0, &gone) ==
            0) {
        int fd = stranger->fd;
        events_remove(gate->events, fd);
        stranger->fd = -1;
        port_send_promptly(fd);
        result = admit(context, fd, greeting, err);
    }
    if (got != 0)
        turn_away(gate, stranger);
    json_decref(greeting);
    return result;
}

int gate_serve(struct gate *gate, gate_admit *admit, void *context, struct error *err)
{
    struct epoll_event events[64];
    int count = epoll_wait(gate->events, events, COUNT_OF(events), 0);

    if (count < 0 && errno != EINTR)
        return fail(err, "cannot wait for callers: %s", strerror(errno));
    for (int i = 0; i < count; i++) {
        struct channel *stranger = events[i].data.ptr;
        if ((stranger ? hear(gate, stranger, admit, context, err) : accept_one(gate, err)) < 0)
            return -1;
    }
    return 0;
}
