/* Makes a job's state known: by the report, and at its end by the summary or a requeue. */
#ifndef RANKUP_CONTROL_FINALIZE_H
#define RANKUP_CONTROL_FINALIZE_H

#include "control/phase.h"

/* For a job that may be killed before its summary. */
void finalize_log_provisional(struct control *control);
void finalize_log_failure(struct control *control);

/* When finalize_update_report has work, or NEVER. */
int64_t finalize_report_due(const struct control *control);
void finalize_update_report(struct control *control);
/* problem is NULL if the report is written. */
void finalize_handle_report(struct control *control, const char *problem);
void finalize_give_up_on_report(struct control *control);

/* For a job whose ranks have all cleared, and that is not to be restarted. */
void finalize_begin(struct control *control);
/* last is NULL if the checkpoints could not be listed. */
void finalize_handle_listing(struct control *control, const struct checkpoint_choice *last);
void finalize_handle_slurm(struct control *control, const struct slurm_answer *answer);
void finalize_handle_requeue(struct control *control, const char *problem);

#endif
