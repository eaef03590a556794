/*
 * How rankup-status finds a watched job's head, and what they say. On the head's own node, a Unix
 * socket proves the user, and the head sends the report unasked. Over TCP the head greets, the
 * caller sends its proof, and the head its own with the report.
 */
#ifndef RANKUP_PROTO_STATUS_H
#define RANKUP_PROTO_STATUS_H

#include <sys/types.h>

#include "proto/job.h"
#include "proto/schema.h"

#define KEEPER_PROCESS_NAME "rankup-keeper"

struct status_message {
    const char *nonce; /* for the other end's proof */
    const char *proof;
    const char *problem; /* why a caller is told nothing */
    json_t *report;
};

extern const struct field status_message_fields[];

struct status_name {
    char text[JOB_NAME_MAX];
};

/* As squeue names a step: 12.0, or 10_2.0 in an array. */
struct status_name status_name_of_step(const struct run_ids *ids);
/* For port_list_named, with a NULL address; and with the head's, for what a proof is good for. */
struct status_name status_name_at(const char *step, const char *address);
/* For local_claim. */
struct status_name status_name_of_keeper(pid_t pid);

#endif
