/* What the placeholders in the command and in --env show of the user's intent. Pure. */
#ifndef RANKUP_ENGINE_PLACEHOLDER_NOTES_H
#define RANKUP_ENGINE_PLACEHOLDER_NOTES_H

#include "options/options.h"
#include "proto/checkpoint.h"
#include "proto/rank_info.h"

/* info has no checkpoint yet. */
enum resume_use placeholder_use_of_resume(const struct options *options,
                                          const struct rank_info *info);
/* Adds a note for each placeholder that is nearly right, and for a checkpoint that has none. */
void placeholder_notes_list(const struct options *options, struct strlist *notes);

#endif
