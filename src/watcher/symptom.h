/* What a rank's last output tells of a failure. Pure. */
#ifndef RANKUP_WATCHER_SYMPTOM_H
#define RANKUP_WATCHER_SYMPTOM_H

#include "watcher/tail.h"

/* Older text is taken to have nothing to do with an end. Python can take seconds to exit. */
enum { FRESH_TIME = 30 * SECOND };

struct symptom {
    enum blame blame; /* BLAME_OWN, BLAME_TIMEOUT, BLAME_SOME_SOCKET or BLAME_PEER */
    bool raised;      /* there is a traceback */
    bool waited;      /* it has timed out or lost a peer itself, and not only heard of that */
    bool of_command;  /* a mistake in the command line, which no restart can mend */
    int abort_code;   /* the status that it has given to MPI_Abort, or 0 */
    int stream;       /* where it was found */
    int64_t onset;
    /* The same in ranks that fail alike: the error's line, or the collective that timed out. */
    char detail[DETAIL_MAX];
};

/* Of an engine that has just ended. */
struct symptom symptom_at_exit(const struct tail tails[OUTPUT_STREAMS], int exit_code, int64_t now);
/* Of one that lives on. Its last output counts at any age, unless a heartbeat came after it. */
struct symptom symptom_while_alive(const struct tail tails[OUTPUT_STREAMS], int64_t beat_at,
                                   int64_t now);
/* The words' strings are put in quoted. The log folder is left NULL. */
struct last_words symptom_pick_words(const struct symptom *symptom,
                                     const struct tail tails[OUTPUT_STREAMS],
                                     char quoted[OUTPUT_STREAMS][TAIL_TEXT_MAX], int64_t now);

#endif
