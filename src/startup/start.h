/*
 * What the steps of a rank's start-up share: the inputs, the deadline and the diagnostics.
 * cmd/main.c has the steps. Their results, and the messages that those borrow from, last until
 * exec.
 */
#ifndef RANKUP_STARTUP_START_H
#define RANKUP_STARTUP_START_H

#include "bootstrap/backend.h"
#include "options/options.h"
#include "proc/inherited.h"

struct start {
    const struct options *options;
    const struct inherited *inherited;
    const struct launch *launch;
    _Atomic(const struct backend *) backend;
    struct error why_no_pmix; /* if it has a status, the launcher's PMIx could not be joined */
    struct strlist env;       /* see environment_preview */
    const char *faulty_host;  /* that the job's fault is on, if this rank knows of one; or NULL */
    bool per_node;
    struct strlist nccl_settings; /* see start_nccl_settings */
    bool has_nccl_settings;

    struct deadline deadline;

    /*
     * Why this rank cannot start, if its status is set. Rank 0 says so at once. Any other rank
     * carries it to the rendezvous, so that a thousand equal faults make one message.
     */
    struct error fault;
    bool misused; /* the fault was there before start-up began */
    json_t *diagnostics;
    const char *host;     /* as the job names it, once this rank has joined */
    bool binding_refused; /* and warned of */
};

/* Call it once the first three members are set. node_only: see struct backend. */
void start_init(struct start *start, bool node_only);
/* What the engine's NCCL will see, with nccl.conf. The files are read at the first call. */
const struct strlist *start_nccl_settings(struct start *start);

/* Only the first fault is kept. */
void start_fault(struct start *start, const struct error *fault);
/* Gives -1, with the fault as the reason, if this is rank 0 and it has one. */
int start_check_rank_0(const struct start *start, const struct identity *identity,
                       struct error *err);
/* Under --strict a warning is a fault, unless it starts with NOTE_PREFIX. */
void start_warn(struct start *start, const char *format, ...) PRINTF_LIKE(2);
/* Frees the list. */
void start_warn_all(struct start *start, struct strlist *warnings);
/* Whether no other rank of this node has spoken on the topic. */
bool start_speaks_first(const struct start *start, const char *topic);

#endif
