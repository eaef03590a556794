/*
 * The one view of a watched job, in rank 0's keeper. It hears of every rank, ends the job at its
 * first failure, and decides on the verdict, a restart or a requeue. proto/watch.h has the
 * messages.
 */
#ifndef RANKUP_CONTROL_CONTROL_H
#define RANKUP_CONTROL_CONTROL_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "options/watch_options.h"
#include "util/error.h"

struct control_rules {
    const struct watch_options *options;
    int64_t grace;
    const char *resume_marker;
    /* Takes the reference to message. */
    void (*send_all)(void *context, json_t *message);
    void *context;
};

struct control;

/*
 * job, which is borrowed, has job, step and run_id, and in hex report, resume and resume_pattern.
 * rows has an object for each rank, with its rank, node_rank and host.
 */
struct control *control_open(const struct control_rules *rules, const json_t *job, json_t *rows,
                             struct error *err);
void control_handle(struct control *control, const json_t *message, int64_t now);
void control_lose_node(struct control *control, int node, const char *why, int64_t now);
/* Call it after the two above, and at control_next_tick. */
void control_tick(struct control *control, int64_t now);
int64_t control_next_tick(const struct control *control);
/* While this holds, the controller waits for control_restart with the new attempt's NCCL id. */
bool control_wants_restart(const struct control *control);
void control_restart(struct control *control, json_t *nccl, int64_t now);
bool control_is_done(const struct control *control);
/* NULL is fine. */
void control_close(struct control *control);

#endif
