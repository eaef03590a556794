/*
 * The keeper's control port. A caller shows the first half of the job's secret and says what it
 * comes for, and the keeper proves itself with the second half:
 *
 *   {secret: first half, role}  ->
 *                               <-  {secret: second half}
 */
#ifndef RANKUP_KEEPER_AUTH_H
#define RANKUP_KEEPER_AUTH_H

#include <jansson.h>
#include <stdbool.h>

#include "net/channel.h"
#include "util/error.h"

enum { SECRET_HALF = 32, SECRET_LENGTH = 2 * SECRET_HALF };

/* Takes the socket of a caller that knows the secret. */
typedef int auth_admit(void *context, int fd, const json_t *greeting, struct error *err);

struct auth {
    int events; /* readable when auth_serve has work; -1 when closed */
    int listener;
    const char *secret;
    struct channel *pending_conns; /* a ring: a new one pushes out the oldest */
    int capacity;
    int next;
};

#define AUTH_CLOSED ((struct auth){.events = -1, .listener = -1})

/* Takes the listener and borrows the secret. Call auth_close also after a failure. */
int auth_open(struct auth *auth, int listener, const char *secret, int callers, struct error *err);
/* Never waits for a pending connection. */
int auth_serve(struct auth *auth, auth_admit *admit, void *context, struct error *err);
void auth_close(struct auth *auth);

/* The caller's side. number is the caller's node. */
json_t *auth_greeting(const char *secret, const char *role, int number);
bool auth_is_proof(const char *secret, const json_t *answer);

#endif
