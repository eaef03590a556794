/* One rank's view of its job, through PMIx. Without a launcher the job is this rank alone. */
#ifndef RANKUP_BOOTSTRAP_PMIX_CLIENT_H
#define RANKUP_BOOTSTRAP_PMIX_CLIENT_H

#include <stdatomic.h>
#include <stdbool.h>

#include "bootstrap/layout.h"
#include "proto/job.h"
#include "util/error.h"

enum { CONTACT_MAX = 4096 };

/* PMIx calls back into this from its own thread, so it lives as long as the process. */
struct job {
    bool has_server;
    atomic_bool was_joined;
    char name[JOB_NAME_MAX]; /* PMIx's namespace */
    char host[HOST_MAX];
    int rank;
    int size;
    int local_rank;
    int local_size;
    int local_ranks[LOCAL_RANKS_MAX]; /* ascending */

    int earlier_runs; /* of rankup in this step: their records stay in PMIx, under other keys */
    int news;         /* a flag that rises when a fence ends or the contact arrives */
    bool lingers;     /* job_leave will pause before it closes the connection */
    atomic_bool fence_ended;
    atomic_int fence_status;
    atomic_bool contact_ended;
    atomic_int contact_status;
    char contact[CONTACT_MAX];
};

/* May block for good, as may every call here that is not said to be non-blocking. */
int job_join(struct job *job, bool has_server, const char *host, struct error *err);
/* The caller frees the layout, also after a failure. */
int job_read_layout(const struct job *job, struct layout *layout, struct error *err);

/* Rank 0's contact record is fetched before the fence, and every rank's record comes with it. */
enum record { RECORD_CONTACT, RECORD_FENCED };

/* Puts and commits. */
int job_put(const struct job *job, enum record record, const char *value, struct error *err);
/* What this node's server has at hand; it asks no other node. The caller frees the string. */
char *job_get(const struct job *job, int rank, enum record record, struct error *err);

/* For earlier_runs. Only a fence can have brought the records of remote_rank to this node. */
int job_count_earlier_runs(const struct job *job, int remote_rank);

/* Each starts without waiting. Its result is 1 when it has ended, 0 while it runs, or -1. */
int job_fence_start(struct job *job, bool collect, struct error *err);
int job_fence_result(struct job *job, struct error *err);
/* Asks rank 0's server, which answers once rank 0 has committed. The answer goes to contact. */
int job_contact_start(struct job *job, struct error *err);
int job_contact_result(struct job *job, struct error *err);

int job_leave(struct job *job, struct error *err);
/* Asks the launcher to end every rank and to exit with status. It works after job_leave too. */
void job_abort(struct job *job, int status);

/* The text of an abort for which the reason has been printed. */
#define JOB_ABORT_EXPLAINED "rankup could not start the job"

#endif
