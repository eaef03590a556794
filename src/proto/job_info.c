#include "proto/job_info.h"

/* clang-format off */
#define OF(member) FIELD(struct nccl_answer, member)
const struct field nccl_answer_fields[] = {
    OF(id), OF(version), OF(library), OF(file), OF(stamp), OF(problem), {0}};

#undef OF
#define OF(member) FIELD(struct job_info, member)
#define NEEDED(member) FIELD_NEEDED(struct job_info, member)
#define PATH(member) FIELD_PATH(struct job_info, member)
const struct field job_info_fields[] = {
    NEEDED(master_host), NEEDED(master_addr), OF(master_port), OF(keeper_port), NEEDED(secret),
    NEEDED(ids.job), NEEDED(ids.step), NEEDED(ids.run_id), OF(ids.array_job), OF(ids.array_task),
    OF(hide_run_id), OF(watched), FIELD_NESTED(struct job_info, nccl, nccl_answer_fields),
    OF(seed), PATH(report), PATH(resume_pattern), PATH(resume), OF(resume_stamp),
    OF(resume_use), {0}};
/* clang-format on */
