#include "proto/node_plan.h"

/* clang-format off */
#define OF(member) FIELD(struct introduction, member)
const struct field introduction_fields[] = {
    OF(pid), OF(born), OF(task), OF(options), OF(backend), OF(contact), OF(keeper_name), {0}};

#undef OF
#define OF(member) FIELD(struct node_plan, member)
const struct field node_plan_fields[] = {
    OF(node), OF(nodes), OF(fewest), OF(most), OF(earlier_runs), OF(keeper_name), OF(placement),
    OF(fault), OF(processes), OF(contact), OF(warnings), OF(sketch), {0}};
/* clang-format on */
