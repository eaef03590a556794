/* Which of the step's tasks on this node still live. Slurm tells nobody of a task's early death. */
#ifndef RANKUP_BOOTSTRAP_SIBLINGS_H
#define RANKUP_BOOTSTRAP_SIBLINGS_H

#include <stdbool.h>

/*
 * Sets alive[i] for each of the count local tasks that is running. Gives false if all are, or
 * if that cannot be known for sure: in a container, under hidepid, or while a task is in its
 * prolog.
 */
bool siblings_find_alive(long own_task_pid, bool *alive, int count);

/* Whether this process is known to belong to a batch script itself, not to one of its steps. */
bool siblings_in_batch_step(long own_task_pid);

#endif
