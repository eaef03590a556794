/* What all ranks or nodes of a job should have alike. It travels in the diagnostics. Pure. */
#ifndef RANKUP_PROTO_CONSISTENCY_H
#define RANKUP_PROTO_CONSISTENCY_H

#include <jansson.h>
#include <stdbool.h>

/* Options are each rank's, and the others each node's. */
enum topic {
    TOPIC_OPTIONS,
    TOPIC_LIBNCCL,
    TOPIC_DRIVER,
    TOPIC_NCCL_VARIABLES,   /* as they take effect: with nccl.conf's, and PyTorch's */
    TOPIC_NCCL_ENVIRONMENT, /* NCCL's own, as exported. If alike, the above earn only a note */
    TOPICS
};

/* Takes the reference to settings: an object of strings, each as a reader would see it written. */
void consistency_add(json_t *diagnostics, enum topic topic, json_t *settings, const char *host,
                     int rank);
/* Replaces the settings with a fault or a warning for each topic that has an odd one out. */
void consistency_evaluate(json_t *diagnostics, bool strict);

#endif
