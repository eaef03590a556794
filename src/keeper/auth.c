#include "keeper/auth.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "net/port.h"
#include "util/file.h"
#include "util/json.h"

enum { PENDING_CONNS_MAX = 256, GREETING_MAX = 256 };

int auth_open(struct auth *auth, int listener, const char *secret, int callers, struct error *err)
{
    int capacity = callers + PENDING_CONNS_MAX;

    *auth = (struct auth){
        .events = events_open(err),
        .listener = listener,
        .secret = secret,
        .pending_conns = allocated(calloc((size_t)capacity, sizeof(struct channel)), err),
    };
    if (auth->events < 0 || !auth->pending_conns)
        return -1;
    for (; auth->capacity < capacity; auth->capacity++)
        auth->pending_conns[auth->capacity] = channel_on(-1);
    return events_add(auth->events, listener, NULL, err);
}

void auth_close(struct auth *auth)
{
    for (int i = 0; i < auth->capacity; i++)
        channel_close(&auth->pending_conns[i]);
    free(auth->pending_conns);
    fd_close(&auth->events);
    fd_close(&auth->listener);
    *auth = AUTH_CLOSED;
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

json_t *auth_greeting(const char *secret, const char *role, int number)
{
    return json_pack("{ss#sssi}", "secret", secret, SECRET_HALF, "role", role, "number", number);
}

bool auth_is_proof(const char *secret, const json_t *answer)
{
    return shows_half(answer, secret + SECRET_HALF);
}

static void turn_away(const struct auth *auth, struct channel *pending_conn)
{
    if (pending_conn->fd >= 0)
        events_remove(auth->events, pending_conn->fd);
    channel_close(pending_conn);
}

static bool turn_away_oldest(struct auth *auth)
{
    for (int i = 0; i < auth->capacity; i++) {
        struct channel *pending_conn = &auth->pending_conns[(auth->next + i) % auth->capacity];
        if (pending_conn->fd >= 0) {
            turn_away(auth, pending_conn);
            return true;
        }
    }
    return false;
}

static int accept_one(struct auth *auth, struct error *err)
{
    int fd = accept4(auth->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    int cause = errno;

    if (fd < 0 && (cause == EMFILE || cause == ENFILE || cause == ENOMEM || cause == ENOBUFS) &&
        !turn_away_oldest(auth))
        return fail(err, "cannot accept a connection: %s; raise ulimit -Hn", strerror(cause));
    if (fd < 0)
        return 0;
    struct channel *pending_conn = &auth->pending_conns[auth->next];
    auth->next = (auth->next + 1) % auth->capacity;
    turn_away(auth, pending_conn);
    *pending_conn = channel_on(fd);
    pending_conn->limit = GREETING_MAX;
    return events_add(auth->events, fd, pending_conn, err);
}

static int handle_message(struct auth *auth, struct channel *pending_conn, auth_admit *admit,
                          void *context, struct error *err)
{
    struct error gone;
    json_t *greeting = NULL;
    int got = pending_conn->fd < 0 ? 0 : channel_read(pending_conn, &greeting, &gone);
    int result = 0;

    if (got > 0 && shows_half(greeting, auth->secret) &&
        channel_send(pending_conn, json_pack("{ss}", "secret", auth->secret + SECRET_HALF), 0,
                     &gone) == 0) {
        int fd = pending_conn->fd;
        events_remove(auth->events, fd);
        pending_conn->fd = -1;
        port_send_promptly(fd);
        result = admit(context, fd, greeting, err);
    }
    if (got != 0)
        turn_away(auth, pending_conn);
    json_decref(greeting);
    return result;
}

int auth_serve(struct auth *auth, auth_admit *admit, void *context, struct error *err)
{
    struct epoll_event events[64];
    int count = epoll_wait(auth->events, events, COUNT_OF(events), 0);

    if (count < 0 && errno != EINTR)
        return fail(err, "cannot wait for callers: %s", strerror(errno));
    for (int i = 0; i < count; i++) {
        struct channel *pending_conn = events[i].data.ptr;
        if ((pending_conn ? handle_message(auth, pending_conn, admit, context, err)
                          : accept_one(auth, err)) < 0)
            return -1;
    }
    return 0;
}
