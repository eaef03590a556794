/* The names of signals. */
#ifndef RANKUP_UTIL_SIGNALS_H
#define RANKUP_UTIL_SIGNALS_H

#include <stdbool.h>

/* For sets of the standard signals in an unsigned. */
#define SIGNAL_BIT(number) (1U << (number))

static inline bool signals_have(unsigned set, int number)
{
    return number > 0 && number < 32 && (set & SIGNAL_BIT(number));
}

/* Reads USR1, SIGUSR1, usr1 or 10. Gives 0 for anything else. */
int signal_parse(const char *string);

struct signal_text {
    char text[16];
};

/* "SIGSEGV", or "signal 40" for one without a name. */
struct signal_text signal_name(int number);

#endif
