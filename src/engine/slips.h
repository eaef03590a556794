/* Values that rankup accepts, but that may not mean what their author meant. Pure. */
#ifndef RANKUP_ENGINE_SLIPS_H
#define RANKUP_ENGINE_SLIPS_H

#include "options/options.h"

/* Adds a note for each, in a job of that many ranks. */
void slips_list(const struct options *options, int ranks, struct strlist *notes);

#endif
