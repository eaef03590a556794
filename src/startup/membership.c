#include "startup/membership.h"

int membership_join(struct start *start, struct identity *identity, struct error *err)
{
    if (start->backend->join(start->launch, &start->deadline, identity, err) < 0)
        return -1;
    start->host = identity->host;
    return start_check_rank_0(start, identity, err);
}

/* A rank that disconnects after another's engine has opened a fence would end that fence early. */
int membership_leave(struct start *start, struct peers *peers, struct error *err)
{
    /* Other nodes' engines may be running by now, so a deadline that is close must not strike. */
    deadline_extend(&start->deadline);
    if (start->backend->leave(&start->deadline, err) < 0 ||
        node_group_barrier(&peers->group, "to leave PMIx", err) < 0)
        return -1;
    node_group_close(&peers->group);
    return 0;
}
