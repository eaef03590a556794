/* Carries one of an engine's streams to the console and a log, on a thread, as either may block. */
#ifndef RANKUP_WATCHER_STREAM_H
#define RANKUP_WATCHER_STREAM_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"
#include "util/thread.h"
#include "watcher/line_filter.h"
#include "watcher/tagger.h"
#include "watcher/tail.h"

struct stream_plan {
    int console; /* the watcher's own stdout or stderr */
    bool shown;
    const char *tag;           /* or NULL */
    int log;                   /* which the stream takes; or -1 */
    struct line_filter filter; /* whose file the stream takes */
    struct tail *tail;
    int news; /* a flag to raise with log_error or console_error */
};

struct stream {
    struct stream_plan plan;
    int source;
    int engine_end; /* a terminal if the console is one; close it once the engine has it */
    int stop;
    bool takes_turns;
    bool log_failed;
    struct tagger tagger;
    struct thread thread;
    bool running;

    pthread_mutex_t lock; /* for source and the tail */
    _Atomic int64_t active_at;
    atomic_int log_error; /* errno; the reader clears it */
    atomic_int console_error;
};

#define STREAM_CLOSED                                                                              \
    ((struct stream){                                                                              \
        .plan.log = -1, .plan.filter.fd = -1, .source = -1, .engine_end = -1, .stop = -1})

/* Call stream_close also after a failure. */
int stream_open(struct stream *stream, const struct stream_plan *plan, struct error *err);
/* Copies the tail, once it has all that the engine has written so far, or at the deadline. */
void stream_copy_tail(struct stream *stream, struct tail *copy, int64_t deadline);
/* Passes the console's size on to the engine's terminal. */
void stream_resize(struct stream *stream);
/* Has the thread end once nothing is left to read. thread.done then becomes readable. */
void stream_stop(const struct stream *stream);
/* For a thread that is stuck at the console: writes what it has not yet read to the log. */
void stream_rescue_log(struct stream *stream);
/* Call it only if the thread has ended, or never ran. */
void stream_close(struct stream *stream);

#endif
