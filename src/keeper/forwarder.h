/* For --loopback: passes this user's connections to localhost:PORT on to the master's PORT. */
#ifndef RANKUP_KEEPER_FORWARDER_H
#define RANKUP_KEEPER_FORWARDER_H

#include "util/error.h"

struct forwarder;

/*
 * Listens on 127.0.0.1, and on ::1 where there is one. If the numeric master_address is one of this
 * host's own, the store answers there itself, and the forwarder stays idle. A client is held
 * until the master listens.
 */
struct forwarder *forwarder_open(int port, const char *master_address, struct error *err);
/* A restart closes and opens it, so that what a held client sent cannot reach the next store. */
void forwarder_close(struct forwarder *forwarder);

#endif
