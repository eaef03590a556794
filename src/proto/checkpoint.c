#include "proto/checkpoint.h"

#define OF(member) FIELD(struct checkpoint_choice, member)

const struct field checkpoint_choice_fields[] = {
    FIELD_PATH(struct checkpoint_choice, path), OF(stamp), OF(written_at), OF(notes), {0}};
