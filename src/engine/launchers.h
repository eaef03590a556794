/* Commands that start workers of their own: torchrun, accelerate launch, deepspeed. Pure. */
#ifndef RANKUP_ENGINE_LAUNCHERS_H
#define RANKUP_ENGINE_LAUNCHERS_H

#include <stdbool.h>

#include "options/options.h"

/* Whether --per-node is given, or implied by the command. */
bool launchers_per_node(const struct options *options);
/* Adds a note if a shell's script may run a launcher, but does not imply --per-node. */
void launchers_note_if_doubtful(const struct options *options, struct strlist *notes);
/*
 * The refusal of a launcher that has several tasks on its node, with the lines that work. hosted:
 * the tasks are those of `rankup -n`.
 */
int launchers_refuse(const struct options *options, bool hosted, int local_tasks, int nodes,
                     struct error *err);
/* Adds a warning if nothing tells the launcher of the other nodes. */
void launchers_warn_if_unlinked(const struct options *options, const struct strlist *env, int nodes,
                                struct strlist *warnings);

#endif
