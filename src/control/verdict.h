/* What a ledger comes to. Pure. */
#ifndef RANKUP_CONTROL_VERDICT_H
#define RANKUP_CONTROL_VERDICT_H

#include "control/ledger.h"
#include "util/strlist.h"
#include "util/text.h"

/* Whether a is likelier than b to be the cause. */
bool verdict_outranks(const struct failure *a, const struct failure *b);
/* Whether the failure may well be the effect of something that has not shown yet. */
bool verdict_is_doubtful(const struct failure *failure);
/* Until the attempt is over, what it would be if nothing more were heard. */
enum job_status verdict_status(const struct ledger *ledger);
int verdict_exit_code(const struct ledger *ledger);
bool verdict_failed_by_itself(const struct ledger *ledger, int rank);
/* The ranks that failed by themselves: at least 1 in a failed attempt. */
int verdict_count_failed(const struct ledger *ledger);
/* Whether the attempt's failure is one that a restart would only repeat. */
bool verdict_is_hopeless(const struct ledger *ledger);
/* From the "words" of protocol.h, which may be NULL. */
void verdict_unpack_words(const json_t *packed, struct last_words *words);
/* The summary of a failed attempt, with the first failure's last words. */
void verdict_describe(const struct ledger *ledger, struct text *text);

/* From the pulses of a job that has been silent for timeout, sets the failure, all but its onset.
 */
void verdict_diagnose_hang(const struct ledger *ledger, int64_t timeout, struct failure *failure);
/* Whether some rank has timed out waiting for others. */
bool verdict_has_timeout(const struct ledger *ledger);
/* Sets the failure to the rank that those waited for. Gives false if every rank waited. */
bool verdict_diagnose_timeout(const struct ledger *ledger, struct failure *failure);
/* Adds one message for each distinct stack in the pulses, the rarest first. */
void verdict_list_stacks(const struct ledger *ledger, struct strlist *messages);

#endif
