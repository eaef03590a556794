/*
 * The watcher's end of its connections to the probes in a rank's Python processes. A wrapper may
 * start several, of which the one that is furthest into PyTorch counts. They exchange lines:
 *
 *   from a probe   hello THREAD SIGNAL STANDING, and again when one of these changes
 *                  waits SNAPSHOT, then woke, then moved once its counters have changed
 *                  alive SERIAL, state SNAPSHOT and done SERIAL, for a request
 *                  imported, when the list of imports for a standby is new
 *                  warning TEXT, bye
 *                  any other line is of the stacks that belong to the next snapshot
 *   to a probe     folder HEX, where its flight records go
 *                  glance SERIAL, examine SERIAL: the requests
 */
#ifndef RANKUP_WATCHER_PROBE_LINK_H
#define RANKUP_WATCHER_PROBE_LINK_H

#include "net/local.h"
#include "proto/snapshot.h"
#include "util/text.h"

enum { PROBES_MAX = 8 };

/* A snapshot and its stacks. */
struct probe_view {
    json_t *json; /* NULL if there is none */
    struct snapshot snapshot;
    struct text dump;
};

struct probe {
    int fd;     /* -1 once it has ended */
    int number; /* in the order of their coming, from 1; 0 for a free slot */
    pid_t pid, thread;
    int signal;   /* on which it dumps its stacks without the GIL, or 0 */
    int standing; /* 1 if PyTorch is imported, and 2 if it has had a process group */
    struct text unread, dump;
    struct probe_view answer, last_wait;
    int asked, answered; /* the serials of requests */
    bool is_alive;
    int64_t silent_since;
    int64_t waits_at, woke_at; /* of the last wait */
    int64_t stall_at;          /* or NEVER */
};

struct probe_link {
    int listener, events; /* both -1 without probes; poll the latter */
    struct local_name name;
    int64_t notice_time;
    const char *log_folder;  /* the owner's; or NULL */
    struct strlist warnings; /* for the owner to take */
    pid_t imported_by;       /* the last to send that line, or 0; for the owner to clear */
    struct probe probes[PROBES_MAX];
    int count;
};

/* If it is not wanted, or cannot be opened, the rank has no probe. */
void probe_link_open(struct probe_link *link, bool is_wanted, int64_t notice_time);
/* Forgets the last attempt. */
void probe_link_reset(struct probe_link *link);
/* Never waits. */
void probe_link_read(struct probe_link *link);
/* When the engine will have waited for notice_time, or NEVER. */
int64_t probe_link_stall_at(const struct probe_link *link);
/* Gives true once, when it has. */
bool probe_link_take_stall(struct probe_link *link);
/* Waits for about a second at a glance, and else for three. Both give stacks, and lend it all. */
const char *probe_link_ask(struct probe_link *link, bool is_glance, struct snapshot *snapshot);
/* NULL unless the last thing that a probe has seen of collectives was a wait. */
const char *probe_link_last_wait(struct probe_link *link, struct snapshot *snapshot);
/* The process that probe_link_ask asks, or 0. */
pid_t probe_link_pid(struct probe_link *link);
void probe_link_close(struct probe_link *link);

#endif
