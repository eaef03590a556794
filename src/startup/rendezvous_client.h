/* A leader's side of the rendezvous; proto/rendezvous.h has the protocol. */
#ifndef RANKUP_STARTUP_RENDEZVOUS_CLIENT_H
#define RANKUP_STARTUP_RENDEZVOUS_CLIENT_H

#include "proto/rendezvous.h"
#include "startup/peers.h"

/* Sends the report, with this node's number. The answer is valid until the next call. */
int rendezvous_round(struct peers *peers, struct rendezvous_message *report,
                     struct rendezvous_message *answer, struct error *err);
/* Like node_group_wait, but also fails as soon as the head or another node is lost. */
int rendezvous_wait(struct peers *peers, int fd, int64_t until, struct error *err);

#endif
