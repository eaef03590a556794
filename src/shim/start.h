/* A rank's start-up. start.c has the steps in order; the files named below hold their parts. */
#ifndef RANKUP_SHIM_START_H
#define RANKUP_SHIM_START_H

#include <jansson.h>

#include "job/client.h"
#include "keeper/keeper.h"
#include "shim/engine.h"
#include "shim/facts.h"
#include "shim/launch.h"
#include "shim/meeting.h"
#include "shim/options.h"
#include "shim/patience.h"
#include "util/inherited.h"

struct start {
    const struct options *options;
    const struct inherited *inherited;
    const struct launch *launch;
    bool node_only;     /* --bind-only: neither PMIx nor a keeper */
    struct strlist env; /* see environment_preview */
    struct patience patience;

    /*
     * Why this rank cannot start, if its status is set. Rank 0 says so at once. Any other rank
     * carries it to the roll call, so that a thousand equal faults make one message.
     */
    struct error fault;
    json_t *findings;

    struct job job;
    struct meeting meeting;
    struct layout layout; /* a leader's only */
    struct keeper keeper; /* rank 0's only */
    json_t *plan;         /* the leader's answer to the first round */
    json_t *offer;        /* rank 0's record */
    char interface[32];
    struct facts facts;
    struct engine engine;
    bool binding_refused; /* and warned of */
};

/* Before any thread exists. fault, which may have no status, is what has gone wrong so far. */
int start_prepare(struct start *start, const struct error *fault, struct error *err);
/* Steps 1 to 4: join, meet, exchange, leave. */
int start_run(struct start *start, struct error *err);
/* Step 5, on the thread that is to call exec. */
void start_bind(const struct start *start);

/* Each keeps the first fault only. Under --strict a warning is a fault. */
void start_fault(struct start *start, const struct error *fault);
void start_warn(struct start *start, const char *warning);
void start_warn_all(struct start *start, struct strlist *warnings);

/* node.c: meets the node's ranks, and sets plan and the facts that come from it. */
int node_meet(struct start *start, struct error *err);
/* Tries the plan's binding on the calling thread, and warns of what the kernel refuses. */
void node_try_binding(struct start *start);

/* offer.c: rank 0 picks the address and has the keeper make the NCCL id. */
int offer_make(struct start *start, struct error *err);
/* Sets the facts that come from offer, and prepares the engine. */
int offer_accept(struct start *start, struct error *err);

/* fence.c: waits for the fence, and names the nodes that keep it from ending. */
int fence_await(struct start *start, struct error *err);

/* report.c: a leader's part in the keeper's roll call. Gives the job's findings. */
json_t *report_to_keeper(struct start *start, json_t *findings, struct error *err);
/* For a failure that many leaders may see: lets the lowest node speak first. */
void report_take_turn(const struct start *start);

/* summary.c: what a start prints when nothing has failed. */
int summary_add_row(struct start *start, struct error *err);
int summary_explain(const struct start *start, const json_t *findings, struct error *err);
void summary_say(const struct start *start, const json_t *findings);

/* bind_only.c: stands in for start_run. */
int bind_only_run(struct start *start, struct error *err);

#endif
