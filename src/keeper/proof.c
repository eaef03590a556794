#include "keeper/proof.h"

#include <stdlib.h>

#include "proto/job.h"
#include "util/library.h"
#include "util/text.h"

/* libmunge is loaded at run time, since containers and workstations lack it. 0 is success. */
static struct {
    int (*encode)(char **credential, void *context, const void *payload, int length);
    int (*decode)(const char *credential, void *context, void **payload, int *length, uid_t *user,
                  gid_t *group);
    const char *(*explain)(int code);
} munge;

static int load_munge(struct error *err)
{
    void *library = dlopen("libmunge.so.2", RTLD_NOW | RTLD_LOCAL);

    if (library && library_find_call(library, "munge_encode", &munge.encode) &&
        library_find_call(library, "munge_decode", &munge.decode) &&
        library_find_call(library, "munge_strerror", &munge.explain))
        return 0;
    return fail(err, "there is no libmunge.so.2");
}

static int encode(const char *payload, char text[PROOF_MAX], struct error *err)
{
    char *credential = NULL;
    int code = munge.encode(&credential, NULL, payload, (int)strlen(payload));

    (void)format_into(text, PROOF_MAX, "%s", code ? "" : credential);
    free(credential);
    return code ? fail(err, "munged says: %s", munge.explain(code)) : 0;
}

static int decode(const char *text, const char *expected, uid_t *user, struct error *err)
{
    void *payload = NULL;
    int length = 0;
    int code = munge.decode(text, NULL, &payload, &length, user, NULL);
    bool fits = !code && payload && (size_t)length == strlen(expected) &&
                memcmp(payload, expected, (size_t)length) == 0;

    free(payload);
    if (code)
        return fail(err,
                    "its MUNGE credential is not valid here (%s); if the hosts share no MUNGE key, "
                    "give all of them --auth none",
                    munge.explain(code));
    return fits ? 0 : fail(err, "its MUNGE credential was made for another connection");
}

int prover_open(struct prover *prover, int auth, struct error *err)
{
    char text[PROOF_MAX];
    bool works = auth != AUTH_NONE && load_munge(&prover->why_not) == 0 &&
                 encode("self", text, &prover->why_not) == 0 &&
                 decode(text, "self", &prover->user, &prover->why_not) == 0;

    prover->kind = works ? PROOF_MUNGE : PROOF_NONE;
    if (auth == AUTH_NONE)
        error_set(&prover->why_not, STATUS_FAILED, "it has --auth none");
    if (!works && auth == AUTH_MUNGE)
        return fail(err,
                    "--auth munge: %s; a container needs the library, and the host's /run/munge",
                    prover->why_not.text);
    return 0;
}

struct payload {
    char text[JOB_NAME_MAX + 128];
};

static struct payload payload_of(const struct claim *claim)
{
    struct payload payload;

    (void)format_into(payload.text, sizeof(payload.text), "rankup %s %d %.32s %s",
                      claim->is_of_root ? "root" : "node", claim->port, claim->nonce, claim->job);
    return payload;
}

int proof_make(const struct prover *prover, const struct claim *claim, char text[PROOF_MAX],
               struct error *err)
{
    if (prover->kind == PROOF_MUNGE)
        return encode(payload_of(claim).text, text, err);
    (void)format_into(text, PROOF_MAX, "%.*s", prover->kind == PROOF_TOKEN ? SECRET_HALF : 0,
                      prover->token + (claim->is_of_root ? SECRET_HALF : 0));
    return 0;
}

int proof_check(const struct prover *prover, const struct claim *claim, const char *text,
                struct error *err)
{
    uid_t user;

    if (prover->kind == PROOF_NONE)
        return 0;
    if (prover->kind == PROOF_TOKEN)
        return handshake_is_half(text, prover->token + (claim->is_of_root ? SECRET_HALF : 0))
                   ? 0
                   : fail(err, "it does not know the job's token");
    if (decode(text ? text : "", payload_of(claim).text, &user, err) < 0)
        return -1;
    if (user != prover->user)
        return fail(err, "it belongs to user %ld, and not to user %ld", (long)user,
                    (long)prover->user);
    return 0;
}
