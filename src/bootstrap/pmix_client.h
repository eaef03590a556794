/* A rank's calls into PMIx. Any may block for good, unless it only starts something. */
#ifndef RANKUP_BOOTSTRAP_PMIX_CLIENT_H
#define RANKUP_BOOTSTRAP_PMIX_CLIENT_H

#include "bootstrap/backend.h"

/* host stands in where the server does not know the host's name. */
int client_join(const char *host, struct identity *identity, struct error *err);
int client_read_layout(const struct identity *identity, struct layout *layout, struct error *err);

/*
 * Rank 0's contact is fetched before the fence, and every rank's record comes with it. Those of an
 * earlier run of rankup in the step stay in PMIx, so each run has keys of its own.
 */
enum record { RECORD_CONTACT, RECORD_FENCED };

/* Puts and commits. */
int client_put(enum record record, int run, const char *value, struct error *err);
/* What this node's server has at hand; it asks no other node. The caller frees the string. */
char *client_get_fenced(int rank, int run, struct error *err);
/* Only a fence can have brought the records of remote_rank to this node. */
int client_count_earlier_runs(int remote_rank);

int client_start_fence(struct error *err);
/* Asks rank 0's server, which answers once rank 0 has committed. */
int client_start_contact(int run, struct error *err);
/* Of what was started last: 1 when it has ended, 0 while it runs, or -1. */
int client_result(struct error *err);
/* Becomes readable when that changes. */
int client_result_flag(void);
const char *client_contact(void);

int client_leave(struct error *err);
void client_abort(const struct error *reason);

/* The text of an abort for which the reason has been printed. */
#define ABORT_EXPLAINED "rankup could not start the job"

#endif
