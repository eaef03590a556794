/* One run of rankup-check. Each stage ends in a round, and so fails on all ranks or on none. */
#ifndef RANKUP_CHECK_SURVEY_H
#define RANKUP_CHECK_SURVEY_H

#include "check/gpu.h"
#include "check/judge.h"
#include "lib/party.h"
#include "util/strlist.h"

enum { MODEL_MAX = 16 };

/* It must be static: a thread that is given up on may use it to the end. */
struct survey {
    const char *nccl;    /* --nccl */
    const char *program; /* --for, or NULL */
    bool strict;
    bool quiet;
    int64_t deadline;

    struct strlist env;
    struct identity identity;
    struct party party;
    struct shape shape;
    char model[MODEL_MAX]; /* the first GPU's PCI device id; empty if unknown */
    struct toolkit toolkit;
    struct gpu gpus[RANK_GPUS_MAX];
    struct ncclComm *comm;
    const struct comparison *comparison; /* the stage whose speeds are being measured */
    bool again;                          /* for the second time, since some seemed slow */
};

/* hosts.c: identity, binding and reachability. Sets shape and model. A mistake fails it. */
int survey_hosts(struct survey *survey, const struct error *mistake, struct error *err);
/* stages.c: copies, sums and bandwidth. */
int survey_gpus(struct survey *survey, struct error *err);

/* survey.c: fills in the round's context and deadline, and gives the verdict. */
json_t *survey_ask(struct survey *survey, struct round round, struct error *err);
/* The same, where the verdict says nothing more than that the job may go on. */
int survey_agree(struct survey *survey, struct round round, struct error *err);
/* For a judge: says the warnings, if there are any, or under --strict fails with them. */
int survey_warn(const struct survey *survey, const struct text *warnings, struct error *err);
/* Prints measurements on stdout, unless --quiet. Frees them, and gives a judge's empty verdict. */
json_t *survey_show(const struct survey *survey, struct text *table, struct error *err);

#endif
