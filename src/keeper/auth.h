/* The head's control port: accepts callers, and takes its part in their handshake. */
#ifndef RANKUP_KEEPER_AUTH_H
#define RANKUP_KEEPER_AUTH_H

#include "keeper/conns.h"

struct auth {
    /* The owner sets these five, and leaves the rest zero. */
    int listener;       /* borrowed */
    const char *secret; /* borrowed */
    int callers;        /* how many may come at once */
    /* Gets a caller that knows the secret, to adopt it or to auth_refuse it; false hangs up. */
    bool (*admit)(void *context, struct conn *conn, const json_t *greeting);
    void *context;

    int reserved_files; /* that callers must leave for others; the owner may change it */
    struct conns pending;
    struct trigger trigger;
    bool has_logged_shortage;
};

void auth_open(struct auth *auth);
/* Whether the caller's descriptor is one of the last, which are needed to refuse others. */
bool auth_is_short_of_files(const struct auth *auth, const struct conn *conn);
/* Answers the caller's first request with that message, whose reference it takes, and hangs up. */
void auth_refuse(struct conn *conn, json_t *answer);
void auth_close(struct auth *auth);

#endif
