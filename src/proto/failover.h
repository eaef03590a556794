/*
 * What rankup-failover, the supervisor, exchanges with a step's nodes and with its guard. A
 * connection begins with the handshake, whose number is that of the step or of the guard.
 *
 * Each node holds a lease, which lasts for --link-timeout from the last ping that was answered.
 * Without one it kills its ranks, so the supervisor knows when a silent node has stopped writing.
 */
#ifndef RANKUP_PROTO_FAILOVER_H
#define RANKUP_PROTO_FAILOVER_H

#include <netinet/in.h>

#include "net/channel.h"
#include "proto/handshake.h"
#include "proto/job.h"
#include "proto/schema.h"

/*
 * "PORT SECRET NUMBER ATTEMPT SEED RUN_ID", in a step's tasks. The engine does not get it. With
 * this prefix, srun passes it on whatever --export says.
 */
#define FAILOVER_VARIABLE "SLURM_RANKUP_FAILOVER"
/* The report of a job that has asked for none. */
#define FAILOVER_NO_REPORT "/dev/null"

#define ROLE_STEP "step"
#define ROLE_GUARD "guard"

struct failover_contact {
    char address[INET6_ADDRSTRLEN]; /* srun's, which runs beside the supervisor; not in the variable
                                     */
    int port;
    char secret[SECRET_LENGTH + 1];
    int number;
    int first_attempt;
    int64_t seed;              /* for --seed random */
    char run_id[JOB_NAME_MAX]; /* empty in the first step */
};

enum failover_type {
    /* To the supervisor. */
    FAILOVER_HELLO,
    FAILOVER_PING,
    FAILOVER_REPORT,  /* it is answered with a receipt once it is written */
    FAILOVER_SUSPECT, /* from --check; it is answered with a receipt */
    FAILOVER_SIGNAL,  /* from the guard, which Slurm's warnings reach between two steps too */
    /* From it. */
    FAILOVER_PONG,
    FAILOVER_RECEIPT,
    FAILOVER_LOST,     /* another node's lease has run out */
    FAILOVER_DISMISS,  /* a node's lease is over, or the guard's duty */
    FAILOVER_BRIEFING, /* for the guard */
    FAILOVER_TYPES
};

struct failover_message {
    enum failover_type type;
    const char *host;                   /* hello, lost */
    int64_t link_timeout, stop_timeout; /* hello; the first in a briefing too */
    int requeue_signals;                /* hello */
    int number;                         /* suspect: a rank; signal: its number */
    const char *path;                   /* report; briefing, if there is a report */
    json_t *report;
    bool is_early;    /* the report is a rank's; see report_early_failure */
    const char *text; /* suspect: the verdict; receipt: a problem; briefing: the run id */
};

/* Gives false unless env is that of a task under the supervisor. */
bool failover_read_contact(const struct strlist *env, struct failover_contact *contact);
void failover_write_contact(const struct failover_contact *contact, struct strlist *env);
json_t *failover_pack(struct failover_message message);
/* The message borrows from json. */
int failover_parse(json_t *json, struct failover_message *message, struct error *err);
/* Connects, and shakes hands. */
int failover_connect(const struct failover_contact *contact, const char *role, int64_t deadline,
                     struct channel *channel, struct error *err);
/* Sends one message on a connection of its own, and waits for the receipt. */
int failover_tell(const struct failover_contact *contact, struct failover_message message,
                  struct error *err);

#endif
