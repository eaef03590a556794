/* How the referee makes a ledger known: messages, the report, and the request to requeue. */
#ifndef RANKUP_KEEPER_CLOSING_H
#define RANKUP_KEEPER_CLOSING_H

#include "control/ledger.h"

/* For a job that may be killed before its summary. */
void closing_say_provisional(const struct ledger *ledger);
void closing_say_failure(const struct ledger *ledger, int restarts);
/* path may be NULL. A failure is a warning. */
void closing_write_report(const struct ledger *ledger, const char *path);
/*
 * Whether the failure that a TERM has set aside is to stand. From 26.05, Slurm ends the step of a
 * failed MPI program with that signal, while its job runs on. Asks Slurm.
 */
bool closing_failure_stands(const struct ledger *ledger);
/* All of it, for a job that is over. One that is too late to requeue becomes a cancelled one. */
void closing_close(struct ledger *ledger, const char *report, int restarts);

#endif
