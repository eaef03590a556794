#include "proto/status.h"

#include "util/text.h"

#define OF(member) FIELD(struct status_message, member)
const struct field status_message_fields[] = {OF(nonce), OF(proof), OF(problem), OF(report), {0}};

struct status_name status_name_of_step(const struct run_ids *ids)
{
    bool in_array = ids->array_job && ids->array_job[0];
    struct status_name name;

    (void)format_into(name.text, sizeof(name.text), "%s%s%s.%s",
                      in_array ? ids->array_job : ids->job, in_array ? "_" : "",
                      in_array ? ids->array_task : "", ids->step);
    return name;
}

struct status_name status_name_at(const char *step, const char *address)
{
    struct status_name name;

    (void)format_into(name.text, sizeof(name.text), "status of %.100s at %s", step,
                      address ? address : "any");
    return name;
}

struct status_name status_name_of_keeper(pid_t pid)
{
    struct status_name name;

    (void)format_into(name.text, sizeof(name.text), "status from keeper %d", (int)pid);
    return name;
}
