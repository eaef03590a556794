/* The program that rankup becomes. */
#ifndef RANKUP_ENGINE_ENGINE_H
#define RANKUP_ENGINE_ENGINE_H

#include "engine/command.h"
#include "options/options.h"
#include "proc/inherited.h"
#include "proto/rank_info.h"

struct engine {
    struct strlist edits; /* what was done to the inherited environment */
    struct strlist env;
    struct strlist argv;
    struct command command;
};

/* Replaces what engine held. Under --explain, the program need not exist. */
int engine_prepare(struct engine *engine, const struct rank_info *info,
                   const struct options *options, const struct strlist *inherited,
                   struct error *err);
/* Returns only on failure. */
int engine_exec(const struct engine *engine, const struct inherited *inherited, struct error *err);
void engine_free(struct engine *engine);

#endif
