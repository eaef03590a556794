/* What the probe in a Python engine has seen of its collectives. src/probe writes the same fields.
 */
#ifndef RANKUP_PROTO_SNAPSHOT_H
#define RANKUP_PROTO_SNAPSHOT_H

#include "proto/schema.h"

enum probe_state {
    PROBE_NONE,
    PROBE_ANSWERED, /* only with this does more than still count */
    PROBE_SILENT,   /* as when C code holds the GIL */
    PROBE_ENDED,
};

struct snapshot {
    enum probe_state probe; /* from the watcher */
    int64_t waited;         /* how long the engine has been blocked by other ranks, or 0 */
    const char *setup;      /* the call that it waits in, if that leaves no record */
    int64_t still; /* the time since its main thread moved, or since a silent probe was asked */
    int64_t operations; /* that have finished, in all groups */
    int64_t idle;       /* the time since any began or finished */
    int looks, share;   /* in how many thousandths of that many looks one was unfinished */

    /* These are absent without PyTorch, and at a glance at an engine that moves. */
    json_t *entered;    /* for each group, the number of the last collective that it has begun */
    json_t *pending;    /* its unfinished operations, the oldest first */
    json_t *finished;   /* its last few collectives that are through, without members */
    bool is_complete;   /* a group that entered lacks has had no collective */
    bool is_renumbered; /* PyTorch's ranks are not the job's */
};

struct operation {
    const char *group;   /* "BACKEND:NAME" */
    const char *label;   /* for people; empty for the default group */
    const char *members; /* "FIRST LAST STEP", any number of times */
    const char *name;
    int64_t number;
    bool is_transfer;  /* a send or a receive */
    int peer;          /* of a transfer; -1 for any */
    const char *shape; /* what must be the same in all ranks, or empty */
};

extern const struct field snapshot_fields[], operation_fields[];

#endif
