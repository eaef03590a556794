/*
 * As little of PMI-1 as carries the root's address under MPICH's mpiexec. Only its name service is
 * used, and by one rank of a node: an init or a barrier would be in the way of the engine's MPI.
 */
#ifndef RANKUP_AGENT_PMI_H
#define RANKUP_AGENT_PMI_H

#include "util/error.h"

enum { PMI_VALUE_MAX = 1000 };

/* value holds no space and no =. NULL withdraws it. */
int pmi_publish(int fd, const char *value, struct error *err);
/* Gives 1 with the value, 0 while there is none, or -1. */
int pmi_look_up(int fd, char value[PMI_VALUE_MAX], struct error *err);
/* Has the launcher end every rank, and exit with the status. */
void pmi_abort(int fd, int status);
/*
 * mpiexec ends the job if a socket that was spoken on closes without a finalize. So the engine gets
 * another, whose bytes this carries. It returns when the launcher hangs up, or an engine that has
 * spoken does.
 */
void pmi_relay(int launcher, int engine);

#endif
