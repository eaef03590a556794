/*
 * Answers rankup-status; see proto/status.h. It asks the watchers by itself and only reads the
 * controller's state, so that a caller changes nothing about the job.
 */
#ifndef RANKUP_KEEPER_STATUS_SERVER_H
#define RANKUP_KEEPER_STATUS_SERVER_H

#include "control/job_state.h"

struct status_server;

/* The job is borrowed. Where a socket cannot be had, the job does without. */
struct status_server *status_server_open(const struct job_state *job,
                                         void (*send_all)(void *, const struct message *),
                                         void *context);
/* For each message of a watcher's. */
void status_server_hear(struct status_server *server, const struct message *message);
/* NULL is fine. */
void status_server_close(struct status_server *server);

#endif
