/* A process's connection to its node's agent. One a process. */
#ifndef RANKUP_BOOTSTRAP_AGENT_CLIENT_H
#define RANKUP_BOOTSTRAP_AGENT_CLIENT_H

#include "proto/agent.h"

/*
 * Takes the socket, and reads it on a thread. When another rank aborts the job, that thread ends
 * the process with its status.
 */
int agent_client_open(int fd, int local_rank, int rank, struct error *err);
int agent_client_send(const struct agent_message *message, struct error *err);
/* Becomes readable when agent_client_take may have something. */
int agent_client_flag(void);
/* Gives 1 with the next answer, whose storage lasts until exec; 0 without; or -1. */
int agent_client_take(struct agent_message *message, struct error *err);
bool agent_client_is_aborted(void);
/* Gives whether, by the deadline, every rank of the job has heard of this rank's abort. */
bool agent_client_abort(const struct error *reason, int64_t deadline);
/* Ends the thread. Without hangs_up the agent stays, for ranks that have yet to join it. */
void agent_client_close(bool hangs_up);

#endif
