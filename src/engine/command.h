/* Finds the engine's program, so that a missing one ends the job before any rank starts. */
#ifndef RANKUP_ENGINE_COMMAND_H
#define RANKUP_ENGINE_COMMAND_H

#include "util/error.h"
#include "util/strlist.h"

struct command {
    char *path;
    char *interpreter;         /* the program that its #! line leads to, through env too; or NULL */
    char *interpreter_options; /* the rest of that line; or NULL */
};

/* Searches the PATH of env. Fails with the shell's statuses, 126 and 127. */
int command_find(const char *name, const struct strlist *env, struct command *command,
                 struct error *err);
void command_free(struct command *command);

#endif
