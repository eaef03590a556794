/* The head's messages. A stderr that nobody reads must not keep it from ending a failed job. */
#ifndef RANKUP_KEEPER_BACKLOG_H
#define RANKUP_KEEPER_BACKLOG_H

#include <stdbool.h>

#include "util/error.h"

/* From here on, say keeps what stderr does not take promptly. For a process without threads. */
int backlog_open(struct error *err);
/* While this holds, call backlog_write whenever stderr is writable. */
bool backlog_is_waiting(void);
void backlog_write(void);
/* Gives stderr a few more seconds. */
void backlog_close(void);

#endif
