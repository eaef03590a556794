/* The job's network: what rank 0 offers, and how the leaders settle on what all of them reach. */
#ifndef RANKUP_STARTUP_NETWORK_H
#define RANKUP_STARTUP_NETWORK_H

#include "proto/rendezvous.h"
#include "startup/peers.h"

/* In rank 0: lists its addresses, and gives its contact. */
json_t *network_offer(struct start *start, const struct identity *identity,
                      const struct keeper *keeper, struct error *err);
/* In a leader: connects to the head, and reports until its answer is RENDEZVOUS_SETTLED. */
int network_settle(struct start *start, struct peers *peers, json_t *offer,
                   struct rendezvous_message *answer, struct error *err);

#endif
