/* Puts a running job's report on one screen. Pure. */
#ifndef RANKUP_STATUS_SCREEN_H
#define RANKUP_STATUS_SCREEN_H

#include <jansson.h>

#include "util/text.h"

/* with_stacks adds all distinct stacks, which may take more. */
void screen_describe(const json_t *report, bool with_stacks, struct text *text);

#endif
