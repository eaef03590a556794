/* What a start prints when nothing has failed: one line, any warnings, or the --explain output. */
#ifndef RANKUP_STARTUP_SUMMARY_H
#define RANKUP_STARTUP_SUMMARY_H

#include "startup/rank_setup.h"

/* These two do nothing without --explain. */
void summary_add_row(struct start *start, const struct node_plan *plan,
                     const struct rank_setup *setup);
int summary_explain(const struct start *start, const json_t *diagnostics, struct error *err);
/* rank_info is NULL under --bind-only, which starts no job. */
void summary_log(const struct start *start, const struct identity *identity,
                 const struct node_plan *plan, const struct rank_info *rank_info,
                 const json_t *diagnostics);

#endif
