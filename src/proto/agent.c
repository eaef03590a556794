#include "proto/agent.h"

#include "proto/job.h"

/* clang-format off */
#define OF(member) FIELD(struct node_entry, member)
const struct field node_entry_fields[] = {
    FIELD_NEEDED(struct node_entry, host), FIELD_RANGE(struct node_entry, count, 1, LOCAL_RANKS_MAX),
    OF(ranks), OF(node_rank), OF(nnodes), OF(nproc), OF(fault), OF(endpoint), {0}};

#undef OF
#define OF(member) FIELD(struct agent_layout, member)
const struct field agent_layout_fields[] = {OF(hosts), OF(node_of), OF(own_node), OF(is_one_machine), {0}};

#undef OF
#define OF(member) FIELD(struct agent_message, member)
#define NEEDED(member) FIELD_NEEDED(struct agent_message, member)
#define RANGE(member, min, max) FIELD_RANGE(struct agent_message, member, min, max)
#define FAILURE FIELDS(RANGE(failure.status, 1, 255), NEEDED(failure.text), OF(failure.speaks))

static const struct message_schema types[AGENT_TYPES + 1] = {
    [AGENT_GREETING] = {"greeting", FIELDS(
        OF(greeting.version), NEEDED(greeting.job), NEEDED(greeting.nonce), OF(greeting.proof_kind))},
    [AGENT_PROOF] = {"proof", FIELDS(OF(proof.nonce), OF(proof.text))},
    [AGENT_NODE] = {"node", FIELDS(FIELD_NESTED(struct agent_message, node, node_entry_fields))},
    [AGENT_FULL] = {"full", NO_FIELDS},
    [AGENT_JOIN] = {"join", FIELDS(RANGE(join.local_rank, -1, LOCAL_RANKS_MAX - 1), OF(join.rank))},
    [AGENT_GET] = {"get", FIELDS(RANGE(record.key, 0, AGENT_KEYS - 1))},
    [AGENT_ASK] = {"ask", NO_FIELDS},
    [AGENT_WAITING] = {"waiting", FIELDS(NEEDED(waiting.awaited), NEEDED(waiting.advice), OF(waiting.speaks))},
    [AGENT_FAULT] = {"fault", FAILURE},
    [AGENT_PUT] = {"put", FIELDS(RANGE(record.key, 0, AGENT_KEYS - 1), OF(record.value))},
    [AGENT_ABORT] = {"abort", FAILURE},
    [AGENT_EXIT] = {"exit", NO_FIELDS},
};
/* clang-format on */

json_t *agent_pack(const struct agent_message *message)
{
    return schema_pack_typed(&types[message->type], message);
}

int agent_parse(json_t *json, struct agent_message *message, struct error *err)
{
    int type = schema_type_of(types, json, err);

    if (type < 0)
        return -1;
    *message = (struct agent_message){.type = type};
    return schema_parse(types[type].fields, json, message, err);
}
