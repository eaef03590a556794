/* What becomes of an engine's stdout and stderr during one attempt. */
#ifndef RANKUP_WATCHER_OUTPUT_H
#define RANKUP_WATCHER_OUTPUT_H

#include "options/watch_options.h"
#include "util/strlist.h"
#include "watcher/stream.h"

/* Its threads point into it, so it must not move. */
struct output {
    struct stream streams[OUTPUT_STREAMS];
    int engine_fds[OUTPUT_STREAMS]; /* -1 where the engine keeps the watcher's own */
    char tag[TAG_MAX];
    struct tail tails[OUTPUT_STREAMS];
    const char *log_folder; /* borrowed; NULL unless there are logs */
    int news;               /* a flag: output_list_warnings has something */
    struct strlist warnings;
};

struct output_plan {
    const struct watch_options *options;
    const char *host;
    int rank;
    int size;
    const char *log_folder;       /* or NULL */
    int logs[OUTPUT_STREAMS];     /* see output_open_logs */
    int filtered[OUTPUT_STREAMS]; /* see struct line_filter */
    int log_error;
    bool shares_console; /* with other ranks, as under -n */
};

void output_init(struct output *output);
/* Sets the plan's logs, or -1, and log_error. It is apart, since a file system may block it. */
void output_open_logs(struct output_plan *plan);
/* Takes the logs; a missing one is only a warning. Call output_close also after a failure. */
int output_open(struct output *output, const struct output_plan *plan, struct error *err);
/* Call it once the engine has its ends. */
void output_release_engine_ends(struct output *output);
/* Copies the tails, once they have all that the engine has written so far, or at the deadline. */
void output_copy_tails(struct output *output, struct tail copies[OUTPUT_STREAMS], int64_t deadline);
/* When the engine last wrote, or 0. */
int64_t output_active_at(const struct output *output);
void output_resize(struct output *output);
/* Hands over the warnings that have come up. */
void output_take_warnings(struct output *output, struct strlist *warnings);
/* Gives false, and leaves it open, if the deadline comes or fd is readable before all is out. */
bool output_close(struct output *output, int64_t deadline, int fd);
/* Gives a launcher the time to carry the last output to its terminal, where the summary follows. */
void output_let_travel(const struct output *output);
/* After that, gives the console up, and completes the logs. */
void output_abandon(struct output *output);

#endif
