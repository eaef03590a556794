/* A job that is started through PMIx: the waits, and the ways round Slurm's server. */
#ifndef RANKUP_BOOTSTRAP_PMIX_BACKEND_H
#define RANKUP_BOOTSTRAP_PMIX_BACKEND_H

#include "bootstrap/backend.h"

extern const struct backend backend_pmix;

#endif
