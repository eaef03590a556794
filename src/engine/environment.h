/* What rankup changes in the engine's environment. Pure. */
#ifndef RANKUP_ENGINE_ENVIRONMENT_H
#define RANKUP_ENGINE_ENVIRONMENT_H

#include "options/options.h"
#include "proto/rank_info.h"
#include "util/error.h"
#include "util/strlist.h"

/* Adds the changes, in order and in the form that env_edit takes. */
int environment_list_edits(const struct rank_info *info, const struct options *options,
                           const struct strlist *inherited, struct strlist *edits,
                           struct error *err);
/* Unsets the defaults of a rankup further up, such as that of the job that submitted this one. */
void environment_forget_defaults(struct strlist *env);
/* The inherited environment with those of --env and --unset applied that need no placeholder. */
void environment_preview(const struct options *options, const struct strlist *inherited,
                         struct strlist *env);

/* Adds a warning if --env picks the GPUs with a placeholder. */
void environment_warn_of_late_gpus(const struct options *options, struct strlist *warnings);

#endif
