/* Lists of owned strings: argument vectors, environments, search paths. */
#ifndef RANKUP_UTIL_STRLIST_H
#define RANKUP_UTIL_STRLIST_H

#include <stdbool.h>
#include <stddef.h>

#include "util/error.h"

/* Starts as {0}. In the programs it cannot fail: see memory.h. */
struct strlist {
    char **items; /* ends in NULL once anything has been added */
    size_t count;
    bool failed; /* only in librankup and the plugin, which call strlist_check */
};

void strlist_add(struct strlist *list, const char *format, ...) PRINTF_LIKE(2);
/* strings ends in NULL, or is NULL. */
void strlist_add_all(struct strlist *list, char *const *strings);
/* Adds each field of string, the empty ones too. */
void strlist_add_split(struct strlist *list, const char *string, char separator);
bool strlist_has(const struct strlist *list, const char *string);
int strlist_check(const struct strlist *list, struct error *err);
void strlist_free(struct strlist *list);

/* For lists of NAME=VALUE. env_get gives NULL for a variable that is not set. */
const char *env_get(const struct strlist *env, const char *name);
/* The value if it is a whole number that is not negative, else -1. */
long env_number(const struct strlist *env, const char *name);
/* A NULL value unsets. */
void env_set(struct strlist *env, const char *name, const char *value);
/* "NAME=VALUE" sets, and a bare "NAME" unsets. */
void env_edit(struct strlist *env, const char *edit);
/* The last of these edits that sets or unsets the variable, or NULL. */
const char *env_last_edit(const struct strlist *edits, const char *name);

#endif
