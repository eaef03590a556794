#include "startup/membership.h"

#include "bootstrap/backends.h"

int membership_join(struct start *start, struct identity *identity, struct error *err)
{
    const struct launch *launch = start->launch;
    int result = start->backend->join(launch, start->options, &start->deadline, identity, err);
    const struct backend *second = backends_choose_without_pmix(launch);

    /* As in a container whose PMIx does not fit the host's. */
    if (result < 0 && launch->has_pmix && !identity->can_abort && second) {
        start->why_no_pmix = *err;
        start->backend = second;
        start->host = launch->host;
        /* The text names the node's own server, and the job starts only if all ranks fall back. */
        if (launch->rank == 0)
            start_warn(start, "the job starts without PMIx, which an MPI program would need: %s",
                       err->text);
        result = second->join(launch, start->options, &start->deadline, identity, err);
    }
    if (result < 0)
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
