/* A server for PyTorch's TCPStore, as one descriptor in its owner's loop. See docs/store.md. */
#ifndef RANKUP_STORE_STORE_H
#define RANKUP_STORE_STORE_H

#include <stdbool.h>

#include "util/error.h"

struct store;

/*
 * Borrows a listening, non-blocking socket. The store starts empty, and admits only this user's
 * processes on this node. It logs, once for each kind of reason, why it turns a client away.
 */
struct store *store_open(int listener, struct error *err);
/* Admits a node of the job. Call it for each address that the node may connect from. */
int store_allow(struct store *store, const char *numeric_address, struct error *err);
/* Readable when store_serve has work. */
int store_events(const struct store *store);
/* Never waits for a client. Fails only if the store itself does. */
int store_serve(struct store *store, struct error *err);
/* Whether a client has been admitted. */
bool store_was_used(const struct store *store);
/* Also hangs up on those not yet accepted, so that they cannot reach the listener's next store. */
void store_close(struct store *store);

#endif
