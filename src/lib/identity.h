/* Who this process is, read from an engine's environment. Pure. */
#ifndef RANKUP_LIB_IDENTITY_H
#define RANKUP_LIB_IDENTITY_H

#include <stdbool.h>

#include "gpu/cuda.h"
#include "rankup.h"
#include "util/error.h"
#include "util/strlist.h"

enum { RANK_GPUS_MAX = 256, KEEPER_TEXT_MAX = 160 };

/* It points into itself, so it must not be copied. */
struct identity {
    struct rankup_job job;
    int devices[RANK_GPUS_MAX];
    char pci[RANK_GPUS_MAX][PCI_TEXT_MAX]; /* of each device; empty if unknown */
    int first_device;                      /* LOCAL_RANK where rankup has planned none */
    char keeper[KEEPER_TEXT_MAX];          /* RANKUP_KEEPER; empty if there is none */
};

int identity_read(struct identity *identity, const struct strlist *env, struct error *err);

#endif
