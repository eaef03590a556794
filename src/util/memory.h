/*
 * Allocation for the programs, which have no use for going on without memory: these say so and exit
 * with 125. librankup and the plugin live in others' processes, and must not call them.
 */
#ifndef RANKUP_UTIL_MEMORY_H
#define RANKUP_UTIL_MEMORY_H

#include <stddef.h>

/* Passes an allocation through. */
void *must_have(void *allocation) __attribute__((returns_nonnull));
/* Zeroed. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
/* Replaces *copy, which the caller frees. NULL gives NULL. */
void replace_string(char **copy, const char *string);
/* Has jansson allocate in the same way. Call it first in main. */
void memory_take_over_jansson(void);

#endif
