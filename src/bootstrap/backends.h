/* The table of the ways in which a job is started, with the two that need no launcher. */
#ifndef RANKUP_BOOTSTRAP_BACKENDS_H
#define RANKUP_BOOTSTRAP_BACKENDS_H

#include "bootstrap/backend.h"

const struct backend *backends_choose(const struct launch *launch, bool node_only);
/* For a step whose PMIx cannot be joined. NULL if it is no step, or there is no other way. */
const struct backend *backends_choose_without_pmix(const struct launch *launch);

#endif
