/* How the two ends of a link prove that they belong to the job's user. */
#ifndef RANKUP_KEEPER_PROOF_H
#define RANKUP_KEEPER_PROOF_H

#include <sys/types.h>

#include "options/meeting_options.h"
#include "proto/agent.h"
#include "proto/handshake.h"

enum { NONCE_SIZE = 33, PROOF_MAX = 4096 };

struct prover {
    enum proof_kind kind;
    uid_t user;                    /* as munged sees it, which a user namespace does not change */
    char token[SECRET_LENGTH + 1]; /* of PROOF_TOKEN */
    struct error why_not;          /* MUNGE does not work, if it was tried */
};

/*
 * What a proof is good for. With the port, another user on the root's node cannot pass a caller's
 * proof on, and listen in.
 */
struct claim {
    bool is_of_root;
    const char *job;
    const char *nonce; /* the checker's */
    int port;
};

/* Takes MUNGE where it works. It may block. */
int prover_open(struct prover *prover, int auth, struct error *err);
int proof_make(const struct prover *prover, const struct claim *claim, char text[PROOF_MAX],
               struct error *err);
/* The reason is a sentence about "it", the other end. text may be NULL. */
int proof_check(const struct prover *prover, const struct claim *claim, const char *text,
                struct error *err);

#endif
