/* The head's messages. A stderr that nobody reads must not keep it from ending a failed job. */
#ifndef RANKUP_KEEPER_LOG_QUEUE_H
#define RANKUP_KEEPER_LOG_QUEUE_H

#include <stdbool.h>

#include "util/error.h"

/* From here on, say keeps what stderr does not take promptly. For a process without threads. */
int log_queue_open(struct error *err);
/* While this holds, call log_queue_write whenever stderr is writable. */
bool log_queue_is_waiting(void);
void log_queue_write(void);
/* Gives stderr a few more seconds. */
void log_queue_close(void);

#endif
