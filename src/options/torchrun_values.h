/* What the values of torchrun's options mean. Pure. */
#ifndef RANKUP_OPTIONS_TORCHRUN_VALUES_H
#define RANKUP_OPTIONS_TORCHRUN_VALUES_H

#include "options/torchrun.h"

/* Checks every value, and refuses by name what rankup cannot honour. */
int torchrun_interpret(struct torchrun *torchrun, struct error *err);
/* Of --redirects or --tee, which may be NULL: 1 for stdout plus 2 for stderr. -1 if malformed. */
int torchrun_streams_of(const char *value, int local_rank);
/* A whole number that torchrun_interpret has checked, or the fallback if it is not given. */
long torchrun_number(const struct torchrun *torchrun, enum torchrun_option option, long fallback);

#endif
