/* A rank's start-up. start.c has the steps in order; the files named below hold their parts. */
#ifndef RANKUP_STARTUP_START_H
#define RANKUP_STARTUP_START_H

#include <jansson.h>

#include "bootstrap/launch.h"
#include "bootstrap/pmix_client.h"
#include "engine/engine.h"
#include "engine/python.h"
#include "keeper/keeper.h"
#include "options/options.h"
#include "proc/inherited.h"
#include "proto/rank_info.h"
#include "proto/rendezvous.h"
#include "startup/deadline.h"
#include "startup/node_group.h"
#include "watcher/watcher.h"

struct start {
    const struct options *options;
    const struct inherited *inherited;
    const struct launch *launch;
    bool node_only;     /* --bind-only: neither PMIx nor a keeper */
    struct strlist env; /* see environment_preview */
    struct deadline deadline;

    /*
     * Why this rank cannot start, if its status is set. Rank 0 says so at once. Any other rank
     * carries it to the rendezvous, so that a thousand equal faults make one message.
     */
    struct error fault;
    json_t *diagnostics;

    struct job job;
    struct node_group node_group;
    struct layout layout;     /* a leader's only */
    struct keeper keeper;     /* rank 0's, and where an option needs it a node's first rank's */
    struct channel to_keeper; /* a leader's only */
    char keeper_name[HOST_MAX + 128]; /* for messages */
    json_t *plan;                     /* the leader's answer to the first round */
    json_t *contact;                  /* how to reach the keeper; rank 0 and the leaders have it */
    struct job_info job_info;
    struct settled settled;
    json_t *job_info_storage, *settled_storage, *answer_storage, *run_id, *seed;
    char interface[32];
    struct strlist nccl_settings; /* see network_nccl_settings */
    bool has_nccl_settings;
    char *resume, *resume_pattern, *report; /* rank 0's */
    struct rank_info rank_info;
    struct engine engine;
    bool binding_refused; /* and warned of */
    bool misused;         /* the fault was there before start-up began */

    /* A watched rank's only. */
    atomic_bool is_connected;
    struct channel to_watch; /* to the node's keeper */
    struct runtime_dir runtime_dir;
    struct text log_folder;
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
/* Under --strict a warning is a fault, unless it starts with NOTE_PREFIX. */
void start_warn(struct start *start, const char *warning);
void start_warn_all(struct start *start, struct strlist *warnings);

int start_ask_keeper(struct start *start, struct keeper_job *job, const char *awaited,
                     const char *advice, struct keeper_answer *answer, struct error *err);

/* node.c: meets the node's ranks, and sets plan and the facts that come from it. */
int node_meet(struct start *start, struct error *err);
/* Tries the plan's binding on the calling thread, and warns of what the kernel refuses. */
void node_try_binding(struct start *start);

/* network.c: rank 0 lists its addresses, and sets contact. */
int network_list_routes(struct start *start, struct error *err);
/* What the engine's NCCL will see, with nccl.conf. The files are read at the first call. */
const struct strlist *network_nccl_settings(struct start *start);
/* A leader connects to the keeper, and sets settled. */
int network_settle(struct start *start, struct error *err);

/* job_info.c: rank 0 has the keeper make the NCCL id, and sets offer. */
int job_info_make(struct start *start, struct error *err);
/* Corrects offer by settled, sets the facts that come from it, and prepares the engine. */
int job_info_amend(struct start *start, struct error *err);
/* Adds the libraries that --nccl allows, best first. */
void job_info_list_libnccl(const struct start *start, const struct python *python,
                           struct strlist *libraries);

/* rank_settings.c: adds to the diagnostics what this rank should have like the others. */
int rank_settings_describe(struct start *start, struct error *err);

/* watched.c: sets the node's keeper to work, and if the job is watched, connects to it. */
int watched_connect(struct start *start, struct error *err);
/* Stands in for exec. Gives the exit status; *ended_by is the signal that cancelled the job, or 0.
 */
int watched_run(struct start *start, int *ended_by);
/* Writes --report for a failure that the controller cannot tell of. reason is a constant. */
void watched_report_failure(const struct start *start, const char *reason,
                            const struct error *error);

/* exchange.c: step 3. Ends when every rank of the job is ready to start its engine. */
int exchange_run(struct start *start, struct error *err);

/* rendezvous_client.c: a leader's part. Sends its report, and gives the answer's storage. */
json_t *rendezvous_round(struct start *start, struct rendezvous_message report,
                         struct rendezvous_message *answer, struct error *err);
/* Like node_group_wait, but also fails as soon as the keeper or another node is lost. */
int rendezvous_wait(struct start *start, int fd, int64_t until, struct error *err);
/* For a failure that many leaders may see: lets the lowest node speak first. */
void rendezvous_take_turn(const struct start *start);

/* summary.c: what a start prints when nothing has failed. */
int summary_add_row(struct start *start, struct error *err);
int summary_explain(const struct start *start, const json_t *diagnostics, struct error *err);
void summary_log(const struct start *start, const json_t *diagnostics);

/* bind_only.c: stands in for start_run. */
int bind_only_run(struct start *start, struct error *err);

#endif
