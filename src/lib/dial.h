/* Outgoing TCP connections that never block. */
#ifndef RANKUP_LIB_DIAL_H
#define RANKUP_LIB_DIAL_H

#include <stdint.h>

#include "util/error.h"

/* Gives a socket whose connection is under way. */
int dial_begin(const char *number, int port, struct error *err);
int dial_finish(int fd, int64_t deadline, struct error *err);

#endif
