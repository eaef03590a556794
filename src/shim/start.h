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
    struct layout layout;             /* a leader's only */
    struct keeper keeper;             /* rank 0's only */
    struct channel to_keeper;         /* a leader's only */
    char keeper_name[HOST_MAX + 128]; /* for messages */
    json_t *plan;                     /* the leader's answer to the first round */
    json_t *contact;                  /* how to reach the keeper; rank 0 and the leaders have it */
    json_t *offer;                    /* rank 0's record in the fence */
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

/* Only the first fault is kept. */
void start_fault(struct start *start, const struct error *fault);
/* Gives -1, with the fault as the reason, if this is rank 0 and it has one. */
int start_check_rank_0(const struct start *start, struct error *err);
/* Under --strict a warning is a fault. */
void start_warn(struct start *start, const char *warning);
void start_warn_all(struct start *start, struct strlist *warnings);

/* node.c: meets the node's ranks, and sets plan and the facts that come from it. */
int node_meet(struct start *start, struct error *err);
/* Tries the plan's binding on the calling thread, and warns of what the kernel refuses. */
void node_try_binding(struct start *start);

/* offer.c: rank 0 picks the job's address, and sets contact. */
int offer_choose_contact(struct start *start, struct error *err);
/* Rank 0 has the keeper make the NCCL id, and sets offer. */
int offer_make(struct start *start, struct error *err);
/* Sets the facts that come from offer, and prepares the engine. */
int offer_accept(struct start *start, struct error *err);

/* exchange.c: step 3. Ends when every rank of the job is ready to start its engine. */
int exchange_run(struct start *start, struct error *err);

/* report.c: a leader's part in the keeper's roll calls. */
int report_connect(struct start *start, struct error *err);
/* Takes the reference to the node's findings, and gives the job's. */
json_t *report_round(struct start *start, json_t *findings, struct error *err);
/* Like meeting_wait, but also fails as soon as the keeper or another node is lost. */
int report_wait(struct start *start, int fd, int64_t until, struct error *err);
/* For a failure that many leaders may see: lets the lowest node speak first. */
void report_take_turn(const struct start *start);

/* summary.c: what a start prints when nothing has failed. */
int summary_add_row(struct start *start, struct error *err);
int summary_explain(const struct start *start, const json_t *findings, struct error *err);
void summary_say(const struct start *start, const json_t *findings);

/* bind_only.c: stands in for start_run. */
int bind_only_run(struct start *start, struct error *err);

#endif
