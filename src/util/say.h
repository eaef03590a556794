/* Messages to the user: "rankup: HOST rank N: ...", on stderr, each in one write. */
#ifndef RANKUP_UTIL_SAY_H
#define RANKUP_UTIL_SAY_H

#include "util/error.h"

/* Names the speaker. Call it before any thread exists. A negative rank is left out. */
void say_as(const char *host, long rank);
void say(const char *format, ...) PRINTF_LIKE(1);

#endif
