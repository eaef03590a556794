/* Starts the ranks of `rankup -n` as children, passes signals on, and ends all when one fails. */
#ifndef RANKUP_CMD_RANKS_H
#define RANKUP_CMD_RANKS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "options/options.h"
#include "proc/child.h"
#include "proc/inherited.h"
#include "proc/signal_relay.h"
#include "util/error.h"

struct ranks {
    const struct inherited *inherited;
    bool watched; /* the ranks become watchers, which end the job and name the cause themselves */
    pid_t *pids;  /* by rank; 0 for one that is not running */
    int size;
    int first_rank; /* what messages call the first, where it is a rank of a larger job */
    int running;
    bool has_children; /* orphans of the ranks count too */
    struct signal_relay signal_relay;
    int64_t grace;
    int64_t watcher_timeout; /* beyond the grace */
    bool in_grace;
    int64_t kill_at;  /* NEVER until the job is ending */
    bool interrupted; /* while the ranks were being started: start no more */
    int status;       /* of the first failure */
    int asked_by;     /* the first signal from outside that asked the job to end, or 0 */
};

/* Call it before any thread exists, and call ranks_close also after a failure. */
int ranks_open(struct ranks *ranks, int size, bool watched, const struct options *options,
               const struct inherited *inherited, struct error *err);
/* A rank without stdin gets /dev/null. */
int ranks_start(struct ranks *ranks, int rank, const struct program *program, bool has_stdin,
                struct error *err);
/* Gives 1 when fd is readable, 0 when the ranks and their descendants have ended, or -1. */
int ranks_wait(struct ranks *ranks, int fd, struct error *err);
/* Ends the job with status, unless it is ending already; says why if reason is not NULL. */
void ranks_end(struct ranks *ranks, int status, int signal_number, const char *reason);
void ranks_close(struct ranks *ranks);

#endif
