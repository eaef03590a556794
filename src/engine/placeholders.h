/* Expands %{name}. %%{ is a literal %{, and every other byte passes untouched. Pure. */
#ifndef RANKUP_ENGINE_PLACEHOLDERS_H
#define RANKUP_ENGINE_PLACEHOLDERS_H

#include "proto/rank_info.h"
#include "util/error.h"
#include "util/strlist.h"

/*
 * Adds each word, expanded, to out. With may_drop, a word of the form --flag=%{name} is left out
 * if name has no value; any other use of such a name fails.
 */
int placeholders_expand(const struct rank_info *info, char *const *words, bool may_drop,
                        struct strlist *out, struct error *err);
/* Replaces *out, which the caller frees. A NULL word gives NULL. */
int placeholders_expand_one(const struct rank_info *info, char *word, char **out,
                            struct error *err);
/* Whether opening, a "%{", starts a placeholder. */
bool placeholders_know(const char *opening);

#endif
