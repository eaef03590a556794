/* `rankup -n` and rankup-torchrun: starts rankup again in each rank, as srun would. */
#ifndef RANKUP_CMD_HOST_H
#define RANKUP_CMD_HOST_H

#include "bootstrap/backend.h"
#include "options/options.h"
#include "proc/inherited.h"

/* How many ranks -n asks for on this node, or -1. */
int host_count_ranks(const struct options *options, const struct launch *launch,
                     const struct inherited *inherited, struct error *err);
/*
 * node is what the agent has given this node; with NULL the job is this node's, and gets a PMIx
 * server. Gives the job's exit status, or -1. *ended_by is the signal that cancelled the job, or 0.
 */
int host_run(const struct options *options, const struct launch *launch,
             const struct identity *node, struct inherited *inherited, char *const *argv,
             int *ended_by, struct error *err);
/*
 * Whether orphans fall to this process, as to the first one of a container. A watcher there would
 * take its own keeper for something that the engine has left behind.
 */
bool host_adopts_orphans(void);
/* Starts rankup again as a child, and only reaps and passes signals on. Returns as host_run. */
int host_run_as_init(const struct options *options, const struct launch *launch,
                     const struct inherited *inherited, char *const *argv, int *ended_by,
                     struct error *err);

#endif
