/* What all ranks or nodes of a job should have alike. It travels in the diagnostics. Pure. */
#ifndef RANKUP_PROTO_CONSISTENCY_H
#define RANKUP_PROTO_CONSISTENCY_H

#include <jansson.h>
#include <stdbool.h>

#include "util/error.h"

/* Options are each rank's, and the others each node's. */
enum topic {
    TOPIC_OPTIONS,
    TOPIC_LIBNCCL,
    TOPIC_DRIVER,
    TOPIC_NCCL_VARIABLES,   /* as they take effect: with nccl.conf's, and PyTorch's */
    TOPIC_NCCL_ENVIRONMENT, /* NCCL's own, as exported. If these are alike, the above earn only a
                               note */
    TOPICS
};

/* Takes the reference to traits: an object of strings, each as a reader would see it written. */
int consistency_add(json_t *diagnostics, enum topic topic, json_t *settings, const char *host,
                    int rank, struct error *err);
/* Gives -1 for lack of memory. */
int consistency_merge(json_t *diagnostics, const json_t *more);
/* Replaces the traits with a fault or a warning for each topic that has an odd one out. */
int consistency_evaluate(json_t *diagnostics, bool strict, struct error *err);

#endif
