/* The options of a watched job. */
#ifndef RANKUP_WATCH_OPTIONS_H
#define RANKUP_WATCH_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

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

#endif
