/* The state that rankup was started with, so that the engine gets that and nothing more. */
#ifndef RANKUP_PROC_INHERITED_H
#define RANKUP_PROC_INHERITED_H

#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "util/error.h"
#include "util/strlist.h"

enum { INHERITED_FDS_MAX = 4096, INHERITED_ROOM = 32 };

struct inherited {
    struct strlist env;  /* a copy: rankup and its libraries change the real one */
    const char *command; /* where COMMAND starts among the arguments; main sets it */
    sigset_t blocked;
    unsigned long actions[NSIG][8]; /* the kernel's own struct sigaction, as opaque words */
    int fds[INHERITED_FDS_MAX];
    int fd_count;
    struct rlimit file_limit;
    struct {
        int fd;
        int copy;
    } moved[INHERITED_ROOM];
    int moved_count;
};

/* Call it first. Until exec, it plugs a closed stdin, stdout or stderr, and raises ulimit -n. */
int inherited_capture(struct inherited *inherited, struct error *err);
/* Fails if the process cannot have a socket for each of these ranks. */
int inherited_check_files(const struct inherited *inherited, int ranks, struct error *err);
/*
 * For a library that calls select: frees the last descriptors that select takes, by moving
 * inherited ones until exec. Once it has opened its own, plug the rest.
 */
int inherited_make_room(struct inherited *inherited, struct error *err);
int inherited_plug_room(const struct inherited *inherited, struct error *err);
/* INT, TERM, HUP and QUIT, less those that would not have ended the process. */
void inherited_list_ending(const struct inherited *inherited, sigset_t *ending);
/* One of those that is being held back, or 0. */
int inherited_pending_end(const struct inherited *inherited);
/* Call it just before exec. Async-signal-safe; -1 with errno. */
int inherited_restore(const struct inherited *inherited);

#endif
