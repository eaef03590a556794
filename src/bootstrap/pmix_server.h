/* The PMIx server that `rankup -n` hosts for the ranks of one machine. One a process. */
#ifndef RANKUP_BOOTSTRAP_PMIX_SERVER_H
#define RANKUP_BOOTSTRAP_PMIX_SERVER_H

#include <stdbool.h>

#include "proto/job.h"
#include "util/error.h"
#include "util/strlist.h"

struct abort_request {
    int rank;
    int status;
    bool explained; /* it came from rankup's start-up, which has printed the reason */
};

/* Call server_stop afterwards, also if this fails. */
int server_start(int size, struct error *err);
/* Turns a copy of the inherited environment into that of a rank. */
int server_prepare_rank(int rank, struct strlist *env, struct error *err);
/* An engine's MPI must find neither an outer launcher nor its task. The user's settings stay. */
void server_forget_outer(struct strlist *env);
/* Becomes readable when a rank calls PMIx_Abort or MPI_Abort. */
int server_abort_flag(void);
/* Gives the first such call, once. */
bool server_take_abort(struct abort_request *request);
void server_stop(void);

#endif
