/* What the controller is told once, at the start of a job. */
#ifndef RANKUP_CONTROL_SETTINGS_H
#define RANKUP_CONTROL_SETTINGS_H

#include "control/events.h"
#include "control/job_state.h"
#include "options/watch_options.h"

struct control_settings {
    const struct watch_options *options;
    int64_t grace;
    int64_t start_timeout;
    struct run_ids ids;
    /* Each of these three may be NULL. */
    const char *report;
    const char *resume_pattern;
    const char *resume; /* the first attempt's checkpoint */
    int64_t resume_stamp;
    enum resume_use resume_use;
};

#endif
