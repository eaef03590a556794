/* What rankup-status is told: the report as it stands, with what the probes see now. Pure. */
#ifndef RANKUP_CONTROL_STATUS_REPORT_H
#define RANKUP_CONTROL_STATUS_REPORT_H

#include "control/job_state.h"

/* answers has each rank's MESSAGE_LIVENESS, or NULL. */
json_t *status_report(const struct job_state *job, struct message *const *answers);

#endif
