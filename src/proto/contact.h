/* How to reach rank 0's keeper: the first thing that one node learns of another. */
#ifndef RANKUP_PROTO_CONTACT_H
#define RANKUP_PROTO_CONTACT_H

#include "proto/routes.h"

struct contact {
    struct routes routes; /* best first; at least one */
    int nccl_route;       /* the one that NCCL would take by itself, or -1 */
    int port;
    const char *secret;
};

json_t *contact_pack(const struct contact *contact);
/* Refuses another version's, and names host, which is rank 0's. The secret is borrowed. */
int contact_parse(json_t *json, const char *host, struct contact *contact, struct error *err);

#endif
