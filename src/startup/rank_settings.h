/* What this rank and its node tell of themselves, for the head to compare with the others. */
#ifndef RANKUP_STARTUP_RANK_SETTINGS_H
#define RANKUP_STARTUP_RANK_SETTINGS_H

#include "startup/rank_setup.h"

/* Adds it to the diagnostics. */
void rank_settings_describe(struct start *start, const struct rank_setup *setup);

#endif
