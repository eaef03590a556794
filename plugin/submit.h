/* The plugin in srun, sbatch and salloc, which run as the user. */
#ifndef RANKUP_PLUGIN_SUBMIT_H
#define RANKUP_PLUGIN_SUBMIT_H

#include <stdbool.h>

#include "site.h"

/* Before the options. A failure here, or in an option, is reported by submit_decide. */
void submit_begin(bool in_srun);
/* --rankup[=options], where options may be NULL, and --no-rankup. */
void submit_turn_on(const char *options);
void submit_turn_off(void);
/* Whether this command, or the job that it runs in, asks for rankup. */
bool submit_is_on(void);
/* After the options of each component. In srun it may start the program anew. site is needed only
 * if submit_is_on. */
int submit_decide(const struct site *site, struct error *err);

#endif
