/* Steps 1 and 4: a rank joins its job through the launcher, and leaves that to the engine. */
#ifndef RANKUP_STARTUP_MEMBERSHIP_H
#define RANKUP_STARTUP_MEMBERSHIP_H

#include "startup/peers.h"

int membership_join(struct start *start, struct identity *identity, struct error *err);
/* Returns when the node's other ranks have left too. */
int membership_leave(struct start *start, struct peers *peers, struct error *err);

#endif
