/* Expands %{name}. %%{ is a literal %{, and every other byte passes untouched. Pure. */
#ifndef RANKUP_ENGINE_PLACEHOLDERS_H
#define RANKUP_ENGINE_PLACEHOLDERS_H

#include "proto/rank_info.h"
#include "util/error.h"
#include "util/strlist.h"

#define IF_RESUME "%{if_resume:"

/* It decides which words are left out where a placeholder has no value. Any other word fails. */
enum word_kind {
    WORD_PATH,     /* none */
    WORD_VARIABLE, /* key=%{resume}, and one with %{if_resume:TEXT} */
    WORD_ARGUMENT, /* the same, and --flag=%{name} */
};

/* Adds each word, expanded, to out. */
int placeholders_expand(const struct rank_info *info, char *const *words, enum word_kind kind,
                        struct strlist *out, struct error *err);
/* Replaces *out, which the caller frees. A NULL word gives NULL. */
int placeholders_expand_one(const struct rank_info *info, char *word, char **out,
                            struct error *err);
/* Whether opening, a "%{", starts a placeholder. */
bool placeholders_know(const char *opening);
/* The known name that is nearly this one, or NULL. */
const char *placeholders_nearest(const char *name);

#endif
