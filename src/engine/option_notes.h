/* Values that rankup accepts, but that may not mean what their author meant. Pure. */
#ifndef RANKUP_ENGINE_OPTION_NOTES_H
#define RANKUP_ENGINE_OPTION_NOTES_H

#include "options/options.h"

/* Adds a note for each, in a job of that many ranks. */
void option_notes_list(const struct options *options, int ranks, struct strlist *notes);

#endif
