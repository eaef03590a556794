/* A node's lease from rankup-failover; see proto/failover.h. */
#ifndef RANKUP_KEEPER_LEASE_H
#define RANKUP_KEEPER_LEASE_H

#include "keeper/job_clock.h"
#include "keeper/watchers.h"
#include "options/watch_options.h"
#include "proto/failover.h"

#define LEASE_LOST "it does not answer rankup-failover"

/* Starts as {0}. */
struct lease {
    struct watchers *watchers;
    void (*lose_node)(void *context, const char *host);
    void *context;

    struct conns link;
    struct trigger tick;
    struct job_clock clock;
    int64_t timeout;
    int64_t pinged_at, ends_at; /* on that clock */
    bool awaits_pong;
};

/*
 * For the rank that forks the keeper. It keeps the socket open too, so that the supervisor does not
 * take the end of a keeper for that of a rank that is saving.
 */
int lease_connect(const struct failover_contact *contact, const char *node,
                  const struct watch_options *options, int64_t grace, struct error *err);
/* Takes that socket. When the lease is over, the ranks are killed and the loop fails. */
void lease_open(struct lease *lease, int fd, int64_t timeout);
/* For the head or the relay. The loop must not turn between their end and lease_close. */
void lease_attach(struct lease *lease, struct watchers *watchers,
                  void (*lose_node)(void *context, const char *host), void *context);
/* Also for one that was not opened. */
void lease_close(struct lease *lease);

#endif
