/*
 * The controller: the one view of a watched job, in rank 0's keeper. It hears of every rank, stops
 * the job at its first failure, and decides on the verdict, a restart or a requeue. Pure: events
 * go in with the time, and actions come out. keeper/executor.c carries them out.
 */
#ifndef RANKUP_CONTROL_CONTROL_H
#define RANKUP_CONTROL_CONTROL_H

#include "control/settings.h"

struct control;

/* The settings' strings and the places are borrowed. Each node's number is below size. */
struct control *control_open(const struct control_settings *settings,
                             const struct rank_place *places, int size, struct instant now);
/* Adds to out. The last action of a job is to send MESSAGE_DONE. */
void control_step(struct control *control, const struct event *event, struct instant now,
                  struct actions *out);
/* When EVENT_TIMER is due, or NEVER. */
int64_t control_deadline(const struct control *control);
const struct job_state *control_job(const struct control *control);
bool control_is_done(const struct control *control);
/* NULL is fine. */
void control_close(struct control *control);

void actions_free(struct actions *actions);

#endif
