#include "proto/contact.h"

#include <string.h>

#include "net/channel.h"
#include "proto/handshake.h"
#include "proto/schema.h"
#include "util/json.h"

#define OF(member) FIELD(struct contact, member)

static const struct field fields[] = {
    OF(routes), OF(nccl_route), OF(port), FIELD_NEEDED(struct contact, secret), {0}};

json_t *contact_pack(const struct contact *contact)
{
    json_t *json = schema_pack(fields, contact);

    /* Every version has this key, whatever becomes of the others. */
    (void)json_object_set_new(json, "version", json_integer(EXCHANGE_VERSION));
    return json;
}

int contact_parse(json_t *json, const char *host, struct contact *contact, struct error *err)
{
    if (number_in(json, "version") != EXCHANGE_VERSION)
        return fail(err,
                    "rankup on this node speaks exchange version %d, and that on %s version %ld; "
                    "use one rankup on all nodes",
                    EXCHANGE_VERSION, host, (long)number_in(json, "version"));
    if (schema_parse(fields, json, contact, err) < 0)
        return -1;
    if (!contact->routes.count || contact->nccl_route >= contact->routes.count ||
        strlen(contact->secret) != SECRET_LENGTH)
        return fail(err, "rank 0's record makes no sense; use one rankup on all nodes");
    return 0;
}
