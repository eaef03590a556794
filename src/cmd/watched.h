/* A watched rank: it stays as the parent of its engine, which it prepares anew for each attempt. */
#ifndef RANKUP_CMD_WATCHED_H
#define RANKUP_CMD_WATCHED_H

#include "startup/rank_setup.h"
#include "watcher/watcher.h"

struct watched {
    const struct start *start;
    struct rank_setup *setup;
    atomic_bool is_connected;
    struct channel keeper; /* the node's */
    struct runtime_dir runtime_dir;
    struct text log_folder;
};

/* Before the last rendezvous: greets the node's keeper, and adds this rank's row for the head. */
int watched_connect(struct watched *watched, struct start *start, const struct node_plan *plan,
                    struct error *err);
/* Stands in for exec. Gives the exit status, and sets the signal that cancelled the job, or 0. */
int watched_run(struct watched *watched, int *ended_by);

#endif
