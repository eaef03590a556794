/* The names of signals. */
#ifndef RANKUP_UTIL_SIGNALS_H
#define RANKUP_UTIL_SIGNALS_H

/* Reads USR1, SIGUSR1, usr1 or 10. Gives 0 for anything else. */
int signal_parse(const char *string);

struct signal_text {
    char text[16];
};

/* "SIGSEGV", or "signal 40" for one without a name. */
struct signal_text signal_name(int number);

#endif
