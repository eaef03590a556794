/* The stages that need no GPU: identity, binding, and whether the nodes reach each other. */
#ifndef RANKUP_CHECK_HOSTS_H
#define RANKUP_CHECK_HOSTS_H

#include "check/check_run.h"

/* Sets shape and model. A mistake fails it. */
int check_run_hosts(struct check_run *run, const struct error *mistake, struct error *err);

#endif
