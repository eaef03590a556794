/* Tells a shell that a person types in from one that runs a script. Pure. */
#ifndef RANKUP_BOOTSTRAP_PROMPT_H
#define RANKUP_BOOTSTRAP_PROMPT_H

#include <stdbool.h>

/* Whether the command is a shell, or Python, that takes its commands from stdin. */
bool prompt_is_shown_by(char *const *command);

#endif
