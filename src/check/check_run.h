/* One run of rankup-check. Each stage ends in a round, and so fails on all ranks or on none. */
#ifndef RANKUP_CHECK_CHECK_RUN_H
#define RANKUP_CHECK_CHECK_RUN_H

#include "check/evaluate.h"
#include "check/gpu.h"
#include "lib/collective.h"
#include "util/strlist.h"

enum { MODEL_MAX = 16 };

/* It must be static: a thread that is given up on may use it to the end. */
struct check_run {
    const char *nccl;    /* --nccl */
    const char *program; /* --for, or NULL */
    bool strict;
    bool quiet;
    int64_t deadline;

    struct strlist env;
    struct identity identity;
    struct collective collective;
    struct shape shape;
    char model[MODEL_MAX]; /* the first GPU's PCI device id; empty if unknown */
    struct toolkit toolkit;
    struct gpu gpus[RANK_GPUS_MAX];
    struct ncclComm *comm;
    const struct comparison *comparison; /* the stage whose speeds are being measured */
    bool again;                          /* for the second time, since some seemed slow */
};

/* Fills in the round's context and deadline, and gives the verdict. */
json_t *check_run_ask(struct check_run *run, struct round round, struct error *err);
/* The same, where the verdict says nothing more than that the job may go on. */
int check_run_agree(struct check_run *run, struct round round, struct error *err);
/* For rank 0: prints the warnings, if there are any, or under --strict fails with them. */
int check_run_warn(const struct check_run *run, const struct text *warnings, struct error *err);
/* Prints measurements on stdout, unless --quiet. Frees them, and gives an empty verdict. */
json_t *check_run_show(const struct check_run *run, struct text *table, struct error *err);

#endif
