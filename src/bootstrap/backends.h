/* The table of the ways in which a job is started, with the two that need no launcher. */
#ifndef RANKUP_BOOTSTRAP_BACKENDS_H
#define RANKUP_BOOTSTRAP_BACKENDS_H

#include "bootstrap/backend.h"

const struct backend *backends_choose(const struct launch *launch, bool node_only);

#endif
