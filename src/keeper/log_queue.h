/* The head's messages. A stderr that nobody reads must not keep it from ending a failed job. */
#ifndef RANKUP_KEEPER_LOG_QUEUE_H
#define RANKUP_KEEPER_LOG_QUEUE_H

#include <stdint.h>

#include "util/error.h"

/* From now on, log_message queues what stderr does not take promptly. There must be no threads. */
int log_queue_open(struct error *err);
/* Writes what stderr has room for, and gives when to call it again. */
int64_t log_queue_retry(void);
/* Gives stderr a few more seconds. */
void log_queue_close(void);

#endif
