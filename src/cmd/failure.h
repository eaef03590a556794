/* How a rank makes a failure known: by a message, by --report, and by ending the job. */
#ifndef RANKUP_CMD_FAILURE_H
#define RANKUP_CMD_FAILURE_H

#include "proto/job_info.h"
#include "report/report_file.h"
#include "startup/start.h"

/* Each takes as much of info as is known; its report is NULL before rank 0 has begun one. */

/* Prints the reason, or a better one that it sets, once a node, and ends the job with its status.
 */
void failure_end_job(struct start *start, const struct identity *identity,
                     const struct job_info *info, struct error *reason);
/* Only prints it: once a node, or once if it is shared, and so all tasks are sure to have it. */
void failure_refuse(const struct start *start, const struct job_info *info,
                    const struct error *reason, bool shared);
/* Writes --report for a failure that the controller cannot tell of. It fills in the ids. */
void failure_report(const struct start *start, const struct job_info *info,
                    const struct early_failure *failure);

#endif
