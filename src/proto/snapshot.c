#include "proto/snapshot.h"

/* clang-format off */
#define OF(member) FIELD(struct snapshot, member)
const struct field snapshot_fields[] = {
    OF(waited), OF(setup), OF(still), OF(operations), OF(idle), FIELD_RANGE(struct snapshot, looks, 0, 1 << 20),
    FIELD_RANGE(struct snapshot, share, 0, 1000), OF(entered), OF(pending), OF(finished),
    OF(is_complete),
    OF(is_renumbered), {0}};

#define NEEDED(member) FIELD_NEEDED(struct operation, member)
const struct field operation_fields[] = {
    NEEDED(group), NEEDED(label), NEEDED(members), NEEDED(name), FIELD(struct operation, number),
    FIELD(struct operation, is_transfer), FIELD_RANGE(struct operation, peer, -1, INT_MAX),
    NEEDED(shape), {0}};
/* clang-format on */
