/* What a job's state comes to. Pure. */
#ifndef RANKUP_CONTROL_VERDICT_H
#define RANKUP_CONTROL_VERDICT_H

#include "control/job_state.h"
#include "util/text.h"

/* Last words of this age may have nothing to do with the failure. */
enum { OLD_WORDS = 5 * SECOND };

/* Whether a is likelier than b to be the cause. */
bool verdict_outranks(const struct failure *a, const struct failure *b);
/* Whether the failure may well be the effect of something that has not shown yet. */
bool verdict_is_doubtful(const struct failure *failure);
/* Until the attempt is over, what it would be if nothing more were heard. */
enum job_status verdict_status(const struct job_state *job);
int verdict_exit_code(const struct job_state *job);
bool verdict_failed_by_itself(const struct job_state *job, int rank);
/* The ranks that failed by themselves: at least 1 in a failed attempt. */
int verdict_count_failed(const struct job_state *job);
/* Whether the attempt's failure is one that a restart would only repeat. */
bool verdict_is_hopeless(const struct job_state *job);
/* The host of the one node that the failure points at, or NULL. */
const char *verdict_suspect_node(const struct job_state *job);
bool verdict_allows_restart(const struct job_state *job, int last_attempt);
void verdict_quote(const struct last_words *words, struct quote *quote);
/* The summary of a failed attempt, with the first failure's last words. */
void verdict_describe(const struct job_state *job, struct text *text);

#endif
