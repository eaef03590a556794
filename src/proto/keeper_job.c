#include "proto/keeper_job.h"

/* clang-format off */
#define OF(member) FIELD(struct keeper_job, member)
const struct field keeper_job_fields[] = {
    FIELD_NESTED(struct keeper_job, info, job_info_fields), OF(node), OF(nodes), OF(ranks),
    OF(processes), OF(routes), OF(nccl_libraries), OF(nccl_env), {0}};

const struct field keeper_answer_fields[] = {
    FIELD(struct keeper_answer, status), FIELD(struct keeper_answer, problem),
    FIELD_NESTED(struct keeper_answer, nccl, nccl_answer_fields), {0}};
/* clang-format on */
