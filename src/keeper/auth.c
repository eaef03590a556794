#include "keeper/auth.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "net/port.h"
#include "proto/handshake.h"
#include "util/clock.h"
#include "util/log.h"

enum { STRANGERS_MAX = 256, GREETING_MAX = 256, GREETING_TIMEOUT = SECOND, REST = 10 };
/* The last descriptors are for the keeper's own work, and those before them for refusals. */
enum { OWN_FILES = 8, REFUSAL_FILES = 16 };

/* A pending connection's number, unless it has yet to greet. */
enum { REFUSED = 1 };

static bool handle_greeting(void *context, struct conn *conn, json_t *greeting)
{
    struct auth *auth = context;

    if (conn->number == REFUSED || !handshake_is_greeting(auth->secret, greeting))
        return false;
    port_send_promptly(conn->channel.fd);
    conn->channel.limit = MESSAGE_MAX;
    conn_send(conn, handshake_proof(auth->secret));
    return auth->admit(auth->context, conn, greeting);
}

/* The request is awaited, or it would meet a reset in place of the answer. */
void auth_refuse(struct conn *conn, json_t *answer)
{
    conn->number = REFUSED;
    conn_send(conn, answer);
}

bool auth_is_short_of_files(const struct auth *auth, const struct conn *conn)
{
    return conn->channel.fd + auth->reserved_files + REFUSAL_FILES + OWN_FILES >= getdtablesize();
}

static void listen_for_callers(void *context);

/* A listener that cannot be accepted from stays readable, so it is left alone for a while. */
static void handle_shortage(struct auth *auth, int cause)
{
    struct conn *oldest = auth->pending.first;

    if (oldest && clock_now() >= oldest->opened + GREETING_TIMEOUT) {
        conn_abort(oldest);
        return;
    }
    if (!oldest && !auth->has_logged_shortage) {
        log_message("the keeper cannot accept a connection, which must wait: %s; raise ulimit -Hn",
                    strerror(cause));
        auth->has_logged_shortage = true;
    }
    auth->trigger.call = listen_for_callers;
    trigger_at(&auth->trigger, clock_now() + REST);
}

static void accept_one(void *context)
{
    struct auth *auth = context;
    union socket_address peer;
    int fd = port_accept(auth->listener, auth->reserved_files + OWN_FILES, &peer);

    if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS))
        handle_shortage(auth, errno);
    if (fd < 0)
        return;
    if (auth->pending.count >= auth->callers + STRANGERS_MAX)
        conn_abort(auth->pending.first);
    conns_add(&auth->pending, fd)->channel.limit = GREETING_MAX;
}

static void listen_for_callers(void *context)
{
    struct auth *auth = context;

    auth->trigger.call = accept_one;
    trigger_on_input(&auth->trigger, auth->listener);
}

void auth_open(struct auth *auth)
{
    auth->pending = (struct conns){.handle = handle_greeting, .context = auth};
    auth->trigger.context = auth;
    listen_for_callers(auth);
}

void auth_close(struct auth *auth)
{
    trigger_cancel(&auth->trigger);
    conns_close(&auth->pending);
}
