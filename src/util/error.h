/* The one failure convention: return -1 or NULL, with the reason in the caller's error. */
#ifndef RANKUP_UTIL_ERROR_H
#define RANKUP_UTIL_ERROR_H

#include <stddef.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    STATUS_REQUEUE = 75,
    STATUS_DEADLINE = 124, /* a deadline passed, or a peer was lost during start-up */
    STATUS_FAILED = 125,   /* rankup failed or was misused */
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

enum { ERROR_TEXT_MAX = 4096 };

struct error {
    int status;                /* the exit status that this failure earns; 0 for no failure */
    char text[ERROR_TEXT_MAX]; /* printable UTF-8 and newlines; cut short with "..." */
};

/* Copies with control characters (but newline) and invalid UTF-8 written as \xNN. */
void copy_printable(char *out, size_t size, const char *raw);
/* An argument may be err->text itself, to put context around an earlier reason. */
void error_set(struct error *err, int status, const char *format, ...) PRINTF_LIKE(3);

/* Each of these is the value -1, for a function to return. */
#define fail_with(err, status, ...) (error_set((err), (status), __VA_ARGS__), -1)
#define fail(err, ...) fail_with((err), STATUS_FAILED, __VA_ARGS__)
#define fail_no_memory(err) (error_no_memory(err), -1)

void error_no_memory(struct error *err);

/* Passes an allocation through, and records the failure if it is NULL. */
static inline void *allocated(void *pointer, struct error *err)
{
    if (!pointer)
        error_no_memory(err);
    return pointer;
}

#endif
