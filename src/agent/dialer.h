/* Tries several addresses and ports at once for the job's root, and proves both ends. */
#ifndef RANKUP_AGENT_DIALER_H
#define RANKUP_AGENT_DIALER_H

#include "agent/config.h"
#include "keeper/proof.h"
#include "net/address.h"
#include "net/channel.h"

enum { DIALER_PORTS_MAX = 16 };

struct call {
    struct channel channel;
    int64_t began; /* 0 if it is not open */
};

/* The owner sets the first five, and leaves the rest zero. */
struct dialer {
    const char *job;
    const struct prover *prover;
    struct strlist addresses; /* numeric; those beyond ROUTES_MAX are not tried */
    int ports[DIALER_PORTS_MAX];
    int port_count;

    struct error obstacle; /* the most telling one so far */
    bool has_met_other;    /* that is the answer of something else */
    bool is_refused;       /* that is the job's root, but one of the two fails the other's check */
    int tries;
    struct call calls[DIALER_PORTS_MAX][ROUTES_MAX];
};

/* Gives a proven link, or after about that time -1. Calls without an answer stay open. */
int dialer_try(struct dialer *dialer, int64_t time);
void dialer_close(struct dialer *dialer);

#endif
