/* The options of a watched job. */
#ifndef RANKUP_OPTIONS_WATCH_OPTIONS_H
#define RANKUP_OPTIONS_WATCH_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "util/clock.h"

/* Giving any of these switches --watch on. 0 and NULL stand for not given. */
struct watch_options {
    bool on;
    int restarts;
    int64_t hang_timeout;
    int requeue_signal;
    int64_t checkpoint_timeout;
    int64_t link_timeout;
    char *report;
    char *log_dir;
    bool tag;
    char *show_ranks;
};

static inline int64_t watch_link_timeout(const struct watch_options *options)
{
    return options->link_timeout ? options->link_timeout : MINUTE;
}

/* From the warning of --requeue-on to TERM. */
static inline int64_t watch_checkpoint_timeout(const struct watch_options *options)
{
    return options->checkpoint_timeout ? options->checkpoint_timeout : 2L * MINUTE;
}

/* From a TERM or its kin from outside to KILL. */
static inline int64_t watch_cancel_timeout(const struct watch_options *options, int64_t grace)
{
    return options->checkpoint_timeout > grace ? options->checkpoint_timeout : grace;
}

#endif
