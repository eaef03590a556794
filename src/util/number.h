/* Numbers, durations and PCI addresses as people type them, and random tokens. */
#ifndef RANKUP_UTIL_NUMBER_H
#define RANKUP_UTIL_NUMBER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

/* Whether string, which may be NULL, is a decimal number in range. Spaces around it are fine. */
bool parse_number(const char *string, long min, long max, long *number);
/* Whether string is like 90, 90s, 1.5m or 2h, and 1000h at most. */
bool parse_duration(const char *string, int64_t *milliseconds);

/* Looks in a list like "0,4-7". Gives 1 if it has the number, 0 if not, and -1 if it is no list. */
int list_has_number(const char *list, long number);

struct duration_text {
    char text[32];
};

/* In the form that parse_duration reads. */
struct duration_text format_duration(int64_t milliseconds);

/* Fills out with size - 1 random hex digits; size is odd, and 129 at most. */
int random_hex(char *out, size_t size, struct error *err);

enum { PCI_NAME_MAX = 24 };
/* Writes "0000:07:00.0" for any spelling of a PCI address. */
bool pci_normalize(const char *spelling, char pci[PCI_NAME_MAX]);

#endif
