#include "bootstrap/backends.h"

#include "bootstrap/local_backends.h"
#include "bootstrap/pmix_backend.h"

/*
 * The first that applies is taken, and the last always does. For a new launcher, read its variables
 * in launch_detect, have launch_check admit it, and add its backend here, above the last.
 */
static const struct backend *const backends[] = {
    &backend_pmix,      /* srun --mpi=pmix, mpirun, rankup -n */
    &backend_node_only, /* --bind-only */
    &backend_alone,     /* a shell, a batch script, a step of one task */
};

const struct backend *backends_choose(const struct launch *launch, bool node_only)
{
    const struct backend *const *backend = backends;

    while (!(*backend)->applies(launch, node_only))
        backend++;
    return *backend;
}
