/* Finds the user's watched jobs, on this machine and through Slurm, and asks their heads. */
#ifndef RANKUP_STATUS_QUERY_H
#define RANKUP_STATUS_QUERY_H

#include <jansson.h>

#include "util/strlist.h"

/*
 * wanted is JOB, JOB.STEP or NULL. Adds the reports to the array, and a line to problems for each
 * step that may be watched and gives none. Threads may outlast the call, so make it only once.
 */
void query_jobs(const char *wanted, json_t *reports, struct strlist *problems);

#endif
