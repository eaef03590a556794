#include "proto/rendezvous.h"

#define OF(member) FIELD(struct rendezvous_message, member)
#define RANGE(member, max) FIELD_RANGE(struct rendezvous_message, member, 0, max)

/* clang-format off */
static const struct message_schema types[RENDEZVOUS_TYPES + 1] = {
    [RENDEZVOUS_REPORT] = {"report", FIELDS(
        OF(diagnostics), RANGE(report.node, INT_MAX), RANGE(report.route, ROUTES_MAX - 1),
        OF(report.nccl_needs_interface), OF(report.addresses))},
    [RENDEZVOUS_ASK] = {"ask", NO_FIELDS},
    [RENDEZVOUS_MISSING] = {"missing", FIELDS(OF(nodes))},
    [RENDEZVOUS_LOST] = {"lost", FIELDS(OF(nodes))},
    [RENDEZVOUS_RETRY] = {"retry", FIELDS(
        OF(diagnostics), RANGE(retry.from_route, ROUTES_MAX - 1), RANGE(retry.because_of, INT_MAX))},
    [RENDEZVOUS_SETTLED] = {"settled", FIELDS(
        OF(diagnostics), FIELD_NEEDED(struct rendezvous_message, settled.address),
        RANGE(settled.route, ROUTES_MAX - 1), OF(settled.nccl_needs_interface),
        FIELD_NESTED(struct rendezvous_message, settled.nccl, nccl_answer_fields))},
    [RENDEZVOUS_RELEASE] = {"release", FIELDS(OF(diagnostics))},
};
/* clang-format on */

json_t *rendezvous_pack(const struct rendezvous_message *message)
{
    return schema_pack_typed(&types[message->type], message);
}

int rendezvous_parse(json_t *json, struct rendezvous_message *message, struct error *err)
{
    int type = schema_type_of(types, json, err);

    if (type < 0)
        return -1;
    *message = (struct rendezvous_message){.type = type};
    return schema_parse(types[type].fields, json, message, err);
}
