/* Tells when the last of some processes, none of them a child, has ended. */
#ifndef RANKUP_KEEPER_LIFELINE_H
#define RANKUP_KEEPER_LIFELINE_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* All must end, so it is enough to watch one living process at a time. */
struct lifeline {
    const json_t *processes; /* borrowed: [pid, born] for each */
    size_t watched;
    int fd; /* readable when the watched one ends; -1 where the kernel has no pidfd */
};

void lifeline_open(struct lifeline *lifeline, const json_t *processes);
/* Whether any is still alive. Call it when fd is readable, and at lifeline_next_look. */
bool lifeline_holds(struct lifeline *lifeline);
int64_t lifeline_next_look(const struct lifeline *lifeline);
void lifeline_close(struct lifeline *lifeline);

#endif
