/* Messages to the user: "rankup: HOST rank N: ...", on stderr, each in one write. */
#ifndef RANKUP_UTIL_LOG_H
#define RANKUP_UTIL_LOG_H

#include "util/error.h"
#include "util/log_base.h"
#include "util/text.h"

/* Starts a warning about a job that may be sound. It is printed as a note; --strict ignores it. */
#define NOTE_PREFIX "note: "

/* Hands each message to sink, in place of stderr. */
void log_redirect(void (*sink)(const char *lines));
void log_message(const char *format, ...) PRINTF_LIKE(1);
/* Whether stderr is /dev/null. */
bool stderr_is_discarded(void);

/* Between these, what libraries print to stderr is collected, if it can be. Messages get out. */
void stderr_capture_begin(void);
void stderr_capture_end(struct text *printed);

#endif
