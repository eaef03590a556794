/*
 * The keeper's control port. A caller shows the first half of the job's secret and says what it
 * comes for, and the keeper proves itself with the second half:
 *
 *   {secret: first half, role}  ->
 *                               <-  {secret: second half}
 */
#ifndef RANKUP_KEEPER_GATE_H
#define RANKUP_KEEPER_GATE_H

#include <jansson.h>
#include <stdbool.h>

#include "net/channel.h"
#include "util/error.h"

enum { SECRET_HALF = 32, SECRET_LENGTH = 2 * SECRET_HALF };

/* Takes the socket of a caller that knows the secret. */
typedef int gate_admit(void *context, int fd, const json_t *greeting, struct error *err);

struct gate {
    int events; /* readable when gate_serve has work; -1 when closed */
    int listener;
    const char *secret;
    struct channel *strangers; /* a ring: a new one pushes out the oldest */
    int capacity;
    int next;
};

#define GATE_CLOSED ((struct gate){.events = -1, .listener = -1})

/* Takes the listener and borrows the secret. Call gate_close also after a failure. */
int gate_open(struct gate *gate, int listener, const char *secret, int callers, struct error *err);
/* Never waits for a stranger. */
int gate_serve(struct gate *gate, gate_admit *admit, void *context, struct error *err);
void gate_close(struct gate *gate);

/* The caller's side. number is the caller's node. */
json_t *gate_greeting(const char *secret, const char *role, int number);
bool gate_is_proof(const char *secret, const json_t *answer);

#endif
