/* One rank's view of its job, through PMIx. Without a launcher the job is this rank alone. */
#ifndef RANKUP_JOB_CLIENT_H
#define RANKUP_JOB_CLIENT_H

#include <stdatomic.h>
#include <stdbool.h>

#include "job/layout.h"
#include "util/error.h"

enum { JOB_NAME_MAX = 256, HOST_MAX = 256, LOCAL_RANKS_MAX = 1024 };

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

    int news; /* a flag that rises when the fence ends or a probe is answered */
    atomic_bool fence_ended;
    atomic_int fence_status;
    struct probe *probes; /* by rank */
    char *own_record;
};

/* May block for good, as may every call here that is not said to be non-blocking. */
int job_join(struct job *job, bool has_server, const char *host, struct error *err);
/* The caller frees the layout, also after a failure. */
int job_read_layout(const struct job *job, struct layout *layout, struct error *err);

/* Puts and commits this rank's record, and starts a collecting fence without waiting for it. */
int job_exchange_start(struct job *job, const char *record, struct error *err);
/* Non-blocking: 1 when the fence has ended, 0 while it runs, -1 if it failed. */
int job_exchange_result(struct job *job, struct error *err);
/* After the fence. The caller frees the record. */
char *job_get_record(const struct job *job, int rank, struct error *err);
/* Non-blocking: whether rank is known to have put its record. The first call starts to ask. */
bool job_probe(struct job *job, int rank);

int job_leave(struct job *job, struct error *err);
/* Asks the launcher to end every rank and to exit with status. It works after job_leave too. */
void job_abort(struct job *job, int status);

/* The text of an abort for which the reason has been printed. */
#define JOB_ABORT_EXPLAINED "rankup could not start the job"

#endif
