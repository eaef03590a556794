/* Puts a diagnosis into words that fit one screen, and into the report's JSON. Pure. */
#ifndef RANKUP_CONTROL_DIAGNOSIS_TEXT_H
#define RANKUP_CONTROL_DIAGNOSIS_TEXT_H

#include "control/diagnosis.h"
#include "util/text.h"

#define OTHER_STACK_OPENING "The stack of "

/* Adds nothing if there is neither a wait nor a stack to show. */
void diagnosis_describe(const struct diagnosis *diagnosis, struct text *text);
/* Follows "rank 5 on n2 ". Only for a diagnosis that has a culprit. */
const char *diagnosis_predicate(const struct diagnosis *diagnosis);
/* Adds what is the same when a job comes to stand at the same place again. */
void diagnosis_name_place(const struct diagnosis *diagnosis, struct text *place);
/* docs/diagnosis.md describes its fields. */
json_t *diagnosis_pack(const struct diagnosis *diagnosis);

/* Adds ascending ranks as "rank 2", or "7 ranks (0-4,6-7)", cut short where they are many. */
void ranks_describe(const struct ranks *ranks, struct text *text);

#endif
