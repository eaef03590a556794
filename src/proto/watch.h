/*
 * What the watchers and the controller send each other, through the keepers. On the wire a message
 * is {type, rank, attempt, body}.
 */
#ifndef RANKUP_PROTO_WATCH_H
#define RANKUP_PROTO_WATCH_H

#include <jansson.h>
#include <stdbool.h>

#include "proto/snapshot.h"
#include "util/clock.h"

/* These two mark the processes of a watched engine: one ends in the secret, and one is the rank. */
#define KEEPER_VARIABLE "RANKUP_KEEPER"
#define WATCHED_VARIABLE "RANKUP_INTERNAL_WATCHED"
/* The watcher's socket for probes, a space, and the probe's folder. The Python package reads it. */
#define PROBE_VARIABLE "RANKUP_INTERNAL_PROBE"

/* How likely an end is to be the cause of the job's failure, likeliest first. */
enum blame {
    BLAME_UNSTARTED,   /* it cannot be started, which its peers may notice sooner */
    BLAME_OWN,         /* it failed by itself, or was lost */
    BLAME_HUNG,        /* the controller's pick of the rank that the others wait for */
    BLAME_DYING,       /* it was stopped, or had printed a traceback, when it was told to end */
    BLAME_LATE_CRASH,  /* a crash that showed only after it was told to end */
    BLAME_TIMEOUT,     /* it timed out waiting for other ranks */
    BLAME_SOME_SOCKET, /* a connection error, which may be about a peer */
    BLAME_PEER,        /* a connection error of a collective library */
    BLAME_TOLD,        /* it was told to end: no failure */
    BLAME_NONE,        /* status 0 */
};

enum {
    /* A rank that is already failing gets this long to end with its own status. */
    DYING_TIMEOUT = 3 * SECOND,
    /* A process that is freeing much pinned memory may outlive SIGKILL by this. */
    SIGKILL_NOTICE = 10 * SECOND,
    /* After this, it is taken to be out of reach. Slurm allows the same. */
    SIGKILL_TIMEOUT = MINUTE,
    /* How long a watcher waits for whoever reads an attempt's output. */
    READER_TIMEOUT = 10 * MINUTE,
    TAIL_TEXT_MAX = 3072,
    DETAIL_MAX = 304,
};

enum message_type {
    /* From a watcher. The first and the last go only to its own keeper. */
    MESSAGE_HELLO,
    MESSAGE_STARTED,
    MESSAGE_EXITED,
    MESSAGE_SAVING,      /* the engine is not ended yet, since it is writing a checkpoint */
    MESSAGE_SLOW_TO_DIE, /* a process has outlived SIGKILL so far */
    MESSAGE_CLEARED,     /* the engine's descendants have ended too */
    MESSAGE_SIGNALLED,   /* a warning or a request to end has come from outside the job */
    MESSAGE_PASSED_ON,   /* a signal that may be a warning, but is not of --requeue-on */
    MESSAGE_LIVENESS,
    MESSAGE_STALLED,   /* the engine has waited for other ranks for the time of a notice */
    MESSAGE_LAST_WAIT, /* before the exit of an engine that has failed in a wait: a liveness */
    MESSAGE_WARNING,
    MESSAGE_LEAVING,
    /* From a keeper, for a watcher that has died. */
    MESSAGE_RANK_LOST,
    /* To one watcher, for its exit, to show that the controller lives. */
    MESSAGE_RECEIPT,
    /* To all watchers. */
    MESSAGE_INQUIRY,        /* asks for liveness */
    MESSAGE_FORWARD_SIGNAL, /* in case the outside signal has missed some ranks */
    MESSAGE_STOP,           /* TERM, and KILL after the grace */
    MESSAGE_RESTART,
    MESSAGE_DONE,
    MESSAGE_CUT_OFF, /* from a keeper that has lost the head */
    MESSAGE_TYPES,
};

struct last_words {
    const char *of_stderr; /* NULL if the words were not looked at */
    const char *of_stdout; /* empty unless it may tell more */
    const char *log_folder;
    int64_t stderr_age;
    bool stderr_is_stale; /* beside stdout */
};

/* For waited, of_command and detail, see struct symptom. */
struct engine_exit {
    enum blame blame;
    int code; /* 128 + n for signal n */
    int signal;
    int64_t memory;
    int64_t age;      /* the time since the first sign of the failure */
    const char *what; /* follows "rank 5 on n3" */
    const char *detail;
    bool has_words; /* an exception, which may be about a peer in words that are not known */
    bool late;      /* after the order to stop */
    bool aborted;   /* by MPI_Abort */
    bool unhandled; /* it died of a signal, and left no process with a handler for it */
    bool waited, of_command;
    struct last_words words;
};

struct liveness {
    int serial;
    int64_t silent;
    int64_t raised; /* the age of a traceback of its own, or 0 */
    bool waited, timed_out;
    const char *detail;
    /* Only for an inquiry that examines. */
    const char *condition;
    const char *stack;  /* the user's own frames, innermost first, one to a line */
    const char *inside; /* the innermost frame, if that is a library's */
    struct snapshot snapshot;
    struct last_words words;
};

struct restart {
    const char *nccl_id; /* or NULL */
    int nccl_version;
    const char *resume; /* or NULL */
};

struct message {
    enum message_type type;
    int rank; /* the sender, or for a receipt the receiver */
    int attempt;
    union {
        const char *folder;     /* hello */
        const char *checkpoint; /* saving */
        int pid;                /* started */
        struct engine_exit exit;
        bool stuck;        /* cleared, except for what outlives SIGKILL */
        int signal;        /* signalled, passed_on, forward_signal */
        int64_t save_time; /* stop: how long a save that is under way may take */
        struct liveness liveness;
        const char *text; /* warning, cut_off */
        struct {
            int serial;
            bool examine;
            bool is_glance; /* the answer is wanted soon, and the engine must not be held up */
        } inquiry;
        struct restart restart;
        struct {
            int status;
            int signal; /* what has cancelled the job, or 0 */
        } done;
    };
    json_t *storage; /* of the strings, in a message that was parsed */
};

json_t *message_pack(const struct message *message);
/* The message borrows json, which can be parsed only once. */
int message_parse(json_t *json, struct message *message, struct error *err);
/* A copy that keeps the strings of a parsed message. Free it with message_release. */
struct message *message_keep(const struct message *message);
/* NULL is fine. */
void message_release(struct message *kept);

#endif
