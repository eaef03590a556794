/* What the supervisor and its guard ask of Slurm about their job. Each call may take long. */
#ifndef RANKUP_FAILOVER_SLURM_JOB_H
#define RANKUP_FAILOVER_SLURM_JOB_H

#include "control/events.h"
#include "util/strlist.h"
#include "util/text.h"

#define GUARD_NAME "rankup-guard"

struct slurm_job {
    enum slurm_state state;
    bool is_batch;
    struct strlist nodes; /* that it still has; empty if that is not known */
};

/* Adds what `scontrol show job` says; nothing if it fails. */
void slurm_job_show(struct text *shown);
/* Pure. */
struct slurm_job slurm_job_parse(const char *shown, long restarts);
/* Whether a line of the text that starts with prefix has --no-kill. Pure. */
bool slurm_job_text_has_no_kill(const char *text, const char *prefix);
/* Slurm does not show the option, so this looks wherever it may have been given. */
bool slurm_job_has_no_kill(const char *shown, bool is_batch);
/* Gives 1 if the job has a guard with a higher step id, 0 if not, and -1 if Slurm does not say. */
int slurm_job_has_later_guard(long step, struct error *err);
int slurm_job_cancel(struct error *err);

#endif
