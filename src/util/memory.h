/*
 * Allocation for the programs, which have no use for going on without memory: these say so and exit
 * with 125. librankup and the plugin live in others' processes, and are built with -DSHARED_OBJECT:
 * they check their allocations, and return errors.
 */
#ifndef RANKUP_UTIL_MEMORY_H
#define RANKUP_UTIL_MEMORY_H

#include <stddef.h>

#ifdef SHARED_OBJECT
/* For code that both kinds share: it returns only where the process is not ours to end. */
#define out_of_memory() ((void)0)
#else
_Noreturn void out_of_memory(void);
/* Passes an allocation through. */
void *must_have(void *allocation) __attribute__((returns_nonnull));
/* For a call that gives -1 only for want of memory. */
void must_succeed(int result);
/* Zeroed. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
/* Replaces *copy, which the caller frees. NULL gives NULL. */
void replace_string(char **copy, const char *string);
/* Has jansson allocate in the same way. Call it first in main. */
void memory_take_over_jansson(void);
#endif

#endif
