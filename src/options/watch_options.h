/* The options of a watched job. */
#ifndef RANKUP_OPTIONS_WATCH_OPTIONS_H
#define RANKUP_OPTIONS_WATCH_OPTIONS_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/clock.h"
#include "util/signals.h"
#include "util/strlist.h"
#include "util/text.h"

/* These have no other use from outside than to warn. */
#define PURE_WARNINGS                                                                              \
    (SIGNAL_BIT(SIGUSR1) | SIGNAL_BIT(SIGUSR2) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGXCPU))
#define POSSIBLE_WARNINGS                                                                          \
    (PURE_WARNINGS | SIGNAL_BIT(SIGTERM) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGHUP))

/* What torchrun's options make of a worker's stdout or stderr. */
struct stream_style {
    bool is_logged, is_hidden, is_tagged;
    struct strlist
        filters; /* tagged lines that hold one of these are copied to a log of the node */
};

/* The logs are in FOLDER/ID_TOKEN/attempt_N/LOCAL_RANK. */
struct torchrun_logs {
    struct stream_style streams[2];
    struct text folder; /* empty if there are none */
    bool is_temporary;
    const char *id; /* NULL for the job's run id */
    const char *token;
    struct text prefix;
};

/* Giving any of these switches --watch on. 0 and NULL stand for not given. */
struct watch_options {
    bool on;
    int restarts;
    bool is_supervised; /* by rankup-failover, so that a failed step need not be the job's end */
    int first_attempt;  /* the number of this step's first */
    bool standby;
    int64_t hang_timeout;
    int64_t stall_timeout;
    unsigned requeue_signals; /* see SIGNAL_BIT */
    int64_t checkpoint_timeout;
    int64_t link_timeout;
    char *report;
    char *log_dir;
    bool tag;
    char *show_ranks;
    const struct torchrun_logs *torchrun_logs; /* in place of the three above; or NULL */
};

/* What a failure ends, for messages. */
static inline const char *watch_name_whole(const struct watch_options *options)
{
    return options->is_supervised ? "Slurm step" : "job";
}

static inline int watch_last_attempt(const struct watch_options *options)
{
    return options->first_attempt + options->restarts;
}

static inline int64_t watch_link_timeout(const struct watch_options *options)
{
    return options->link_timeout ? options->link_timeout : MINUTE;
}

/* How long ranks wait in one collective before the diagnosis is printed. */
static inline int64_t watch_notice_time(const struct watch_options *options)
{
    int64_t half = options->stall_timeout / 2;

    return options->stall_timeout && half < MINUTE ? half : MINUTE;
}

static inline bool watch_is_warning(const struct watch_options *options, int number)
{
    return signals_have(options->requeue_signals, number);
}

/* From the warning of --requeue-on to TERM, and the longest that a save under way is waited for. */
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
