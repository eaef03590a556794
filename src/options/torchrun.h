/* torchrun's command line, as rankup-torchrun reads it. Pure. */
#ifndef RANKUP_OPTIONS_TORCHRUN_H
#define RANKUP_OPTIONS_TORCHRUN_H

#include "options/meeting_options.h"
#include "util/strlist.h"
#include "util/text.h"

enum torchrun_option {
    TORCHRUN_NNODES,
    TORCHRUN_NPROC,
    TORCHRUN_BACKEND,
    TORCHRUN_ENDPOINT,
    TORCHRUN_ID,
    TORCHRUN_CONF,
    TORCHRUN_STANDALONE,
    TORCHRUN_NODE_RANK,
    TORCHRUN_MASTER_ADDR,
    TORCHRUN_MASTER_PORT,
    TORCHRUN_LOCAL_ADDR,
    TORCHRUN_MAX_RESTARTS,
    TORCHRUN_MONITOR_INTERVAL,
    TORCHRUN_START_METHOD,
    TORCHRUN_ROLE,
    TORCHRUN_MODULE,
    TORCHRUN_NO_PYTHON,
    TORCHRUN_RUN_PATH,
    TORCHRUN_LOG_DIR,
    TORCHRUN_REDIRECTS,
    TORCHRUN_TEE,
    TORCHRUN_PREFIX,
    TORCHRUN_RANKS_FILTER,
    TORCHRUN_STDOUT_FILTERS,
    TORCHRUN_STDERR_FILTERS,
    TORCHRUN_LOGS_SPECS,
    TORCHRUN_EVENT_HANDLER,
    TORCHRUN_NUMA_BINDING,
    TORCHRUN_SIGNALS,
    TORCHRUN_SHUTDOWN_TIMEOUT,
    TORCHRUN_EXIT_BARRIER_TIMEOUT,
    TORCHRUN_VIRTUAL_LOCAL_RANK,
    TORCHRUN_COMPLETION,
    TORCHRUN_HELP,
    TORCHRUN_OPTIONS
};

/* The words of --nproc-per-node. */
enum { NPROC_GPU = -1, NPROC_CPU = -2, NPROC_AUTO = -3 };

/* The strings are borrowed from the arguments and the environment. */
struct torchrun {
    const char *values[TORCHRUN_OPTIONS]; /* NULL if not given; "1" for a flag */
    char *script;
    char *const *arguments; /* the script's */

    /* What torchrun_interpret makes of the values. */
    struct torchrun_meeting meeting;
    int nproc;
    bool has_own_id;      /* as --standalone has */
    int64_t join_timeout; /* 0 if not given */
    struct strlist notes;
};

/* Whether a program of this name takes torchrun's command line. */
bool torchrun_is_name(const char *path);
/* Reads the PET_ variables and then the words, as argparse does. */
int torchrun_parse(struct torchrun *torchrun, char *const *words, const struct strlist *env,
                   struct error *err);
/* Adds the options for --help, or their bare names in both spellings for a shell's completion. */
void torchrun_describe(struct text *text, bool only_names);

#endif
