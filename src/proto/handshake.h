/*
 * How a connection to the head's control port begins. The caller shows the first half of the job's
 * secret and names its role, and the head proves itself with the second half:
 *
 *   {secret: first half, role, number}  ->
 *                                       <-  {secret: second half}
 *
 * librankup speaks this, in any version, so it must not change. Its first release sends no number.
 */
#ifndef RANKUP_PROTO_HANDSHAKE_H
#define RANKUP_PROTO_HANDSHAKE_H

#include <jansson.h>
#include <stdbool.h>

#include "net/channel.h"

enum { SECRET_HALF = 32, SECRET_LENGTH = 2 * SECRET_HALF };

#define ROLE_KVS "board"
#define ROLE_RENDEZVOUS "roll"
#define ROLE_LINK "link"

/*
 * The caller's side, on a socket that may still be connecting. Only a link's node counts. Gives 1,
 * or with the error set, 0 if no answer has come by the deadline, or -1.
 */
int handshake(struct channel *channel, const char *secret, const char *role, int node,
              int64_t deadline, struct error *err);
/* Its two steps, for a caller that must not wait. */
json_t *handshake_greeting(const char *secret, const char *role, int node);
bool handshake_is_proof(const char *secret, const json_t *answer);

/* Takes as long for a near miss as for a far one. shown may be NULL. */
bool handshake_is_half(const char *shown, const char *half);

/* The head's side. */
bool handshake_is_greeting(const char *secret, const json_t *message);
json_t *handshake_proof(const char *secret);

#endif
