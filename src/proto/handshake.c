#include "proto/handshake.h"

#include <string.h>

#include "util/json.h"

bool handshake_is_half(const char *shown, const char *half)
{
    int difference = 0;

    if (!shown || strlen(shown) != SECRET_HALF)
        return false;
    for (int i = 0; i < SECRET_HALF; i++)
        difference |= shown[i] ^ half[i];
    return difference == 0;
}

json_t *handshake_greeting(const char *secret, const char *role, int node)
{
    return json_pack("{ss#sssi}", "secret", secret, SECRET_HALF, "role", role, "number", node);
}

bool handshake_is_greeting(const char *secret, const json_t *message)
{
    return handshake_is_half(string_in(message, "secret"), secret);
}

json_t *handshake_proof(const char *secret)
{
    return json_pack("{ss}", "secret", secret + SECRET_HALF);
}

bool handshake_is_proof(const char *secret, const json_t *answer)
{
    return handshake_is_half(string_in(answer, "secret"), secret + SECRET_HALF);
}

int handshake(struct channel *channel, const char *secret, const char *role, int node,
              int64_t deadline, struct error *err)
{
    json_t *answer = NULL;

    /* A send waits for the connection, and fails with its error. */
    if (channel_send(channel, handshake_greeting(secret, role, node), deadline, err) < 0)
        return -1;
    int got = channel_await(channel, &answer, deadline, err);
    if (got > 0 && !handshake_is_proof(secret, answer))
        got = fail(err, "another program answers there");
    json_decref(answer);
    return got;
}
