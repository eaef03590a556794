/*
 * The one view of a watched job, in rank 0's keeper. It hears of every rank, ends the job at its
 * first failure, and decides on the verdict, a restart or a requeue. protocol.h has the messages.
 */
#ifndef RANKUP_CONTROL_REFEREE_H
#define RANKUP_CONTROL_REFEREE_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "options/watch_options.h"
#include "util/error.h"

struct referee_rules {
    const struct watch_options *options;
    int64_t grace;
    const char *resume_marker;
    /* Takes the reference to message. */
    void (*tell_all)(void *context, json_t *message);
    void *context;
};

struct referee;

/*
 * job, which is borrowed, has job, step and run_id, and in hex report, resume and resume_pattern.
 * rows has an object for each rank, with its rank, node_rank and host.
 */
struct referee *referee_open(const struct referee_rules *rules, const json_t *job, json_t *rows,
                             struct error *err);
void referee_hear(struct referee *referee, const json_t *message, int64_t now);
void referee_lose_node(struct referee *referee, int node, const char *why, int64_t now);
/* Call it after the two above, and at referee_next_tick. */
void referee_tick(struct referee *referee, int64_t now);
int64_t referee_next_tick(const struct referee *referee);
/* While this holds, the referee waits for referee_restart with the new attempt's NCCL id. */
bool referee_wants_restart(const struct referee *referee);
void referee_restart(struct referee *referee, json_t *nccl, int64_t now);
bool referee_is_done(const struct referee *referee);
/* NULL is fine. */
void referee_close(struct referee *referee);

#endif
