/* --help and --version. */
#ifndef RANKUP_CMD_HELP_H
#define RANKUP_CMD_HELP_H

#include "options/options.h"

int help_print(const struct options *options, struct error *err);

#endif
