/* Functions of libraries that are loaded at run time. */
#ifndef RANKUP_UTIL_LIBRARY_H
#define RANKUP_UTIL_LIBRARY_H

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#include "util/error.h"

struct library {
    void *handle; /* never closed; NULL if none of the paths exists */
    const char *path;
};

/* Loads the first that exists of paths, which ends in NULL. A file that does not load fails. */
int library_load_first(char *const *paths, struct library *library, struct error *err);

/* call points to a function pointer: ISO C has no cast from dlsym's result to one. */
static inline bool library_find_call(void *library, const char *name, void *call)
{
    void *symbol = dlsym(library, name);

    memcpy(call, &symbol, sizeof(symbol));
    return symbol != NULL;
}

#endif
