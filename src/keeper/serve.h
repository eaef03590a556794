/* The keeper's life, in its own process. */
#ifndef RANKUP_KEEPER_SERVE_H
#define RANKUP_KEEPER_SERVE_H

#include "util/error.h"

/* Returns when the node's ranks have ended, or when rank 0 ends without briefing it. */
int keeper_serve(int to_rank, int listener, const char *secret, struct error *err);

#endif
