/* Comparing names as people do. */
#ifndef RANKUP_UTIL_COMPARE_H
#define RANKUP_UTIL_COMPARE_H

#include <stddef.h>

enum { EDIT_LENGTH_MAX = 48 };

/* How many bytes must be added, removed or changed. b is shorter than EDIT_LENGTH_MAX. */
size_t edit_distance(const char *a, const char *b);
/* The position of value, in any case and with spaces around it, among those of "a|b|c"; or -1. */
int choice_position(const char *choices, const char *value);
/* Like strcmp, in the order of `sort -V`. strverscmp differs: it takes 0100 for a fraction. */
int version_compare(const char *a, const char *b);

#endif
