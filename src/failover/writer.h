/* Writes the job's report in a child, since a file system that hangs must not end the leases. */
#ifndef RANKUP_FAILOVER_WRITER_H
#define RANKUP_FAILOVER_WRITER_H

#include "keeper/conns.h"

/* Starts as {.task = TASK_NONE}. */
struct writer {
    char *path; /* the first step's choice; or NULL */
    struct task task;
    struct trigger trigger;
    json_t *writing, *next;
    struct conns senders; /* each gets its receipt when nothing is left to write */
    struct error problem; /* of the last write, if it has a status */
};

/* Takes the reference to report, and the connection of its sender, which may be NULL. */
void writer_write(struct writer *writer, json_t *report, struct conn *sender);
bool writer_is_busy(const struct writer *writer);
void writer_close(struct writer *writer);

#endif
