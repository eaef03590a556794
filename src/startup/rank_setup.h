/* What follows for one rank from the job's decisions: its engine's environment and arguments. */
#ifndef RANKUP_STARTUP_RANK_SETUP_H
#define RANKUP_STARTUP_RANK_SETUP_H

#include "engine/engine.h"
#include "engine/python.h"
#include "proto/job_info.h"
#include "proto/node_plan.h"
#include "startup/start.h"

struct rank_setup {
    struct rank_info info;
    struct address own_address; /* this node's end of the route to the master */
    struct engine engine;
};

/* Sets all but the engine. */
int rank_setup_describe(struct start *start, const struct identity *identity,
                        const struct node_plan *plan, const struct job_info *info,
                        struct rank_setup *setup, struct error *err);
/* Then sets the engine, and fails if that could not start here. */
int rank_setup_engine(struct start *start, struct rank_setup *setup, struct error *err);
/* Whether --nccl is that word. */
bool rank_setup_nccl_is(const struct options *options, const char *word);
/* Adds the libraries that --nccl allows, best first. */
void rank_setup_list_libnccl(const struct options *options, const struct engine *engine,
                             const struct python *python, struct strlist *libraries);

#endif
