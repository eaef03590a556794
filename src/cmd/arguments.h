/* Reads the options of rankup, or under that name of rankup-torchrun, from all their sources. */
#ifndef RANKUP_CMD_ARGUMENTS_H
#define RANKUP_CMD_ARGUMENTS_H

#include "bootstrap/launch.h"

/* After a failure, options holds what could be read. */
int arguments_read(char *const *argv, const struct launch *launch, const struct strlist *env,
                   struct options *options, struct error *err);

#endif
