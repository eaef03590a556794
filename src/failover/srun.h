/* The supervisor's calls of srun: for the training, the guard, and the test of a node. */
#ifndef RANKUP_FAILOVER_SRUN_H
#define RANKUP_FAILOVER_SRUN_H

#include "failover/pool.h"
#include "proc/inherited.h"
#include "proto/failover.h"

struct srun_line {
    struct strlist argv, env;
};

/* The user's line, on the active nodes. Pure. */
void srun_line_for_step(const struct request *request, const struct pool *pool, bool is_first,
                        const struct strlist *env, struct srun_line *line);
/* One small task on one node, with none of the job's plugins. Pure. */
void srun_line_for_helper(const struct request *request, const char *name, const char *node,
                          char *const *command, const struct strlist *env, struct srun_line *line);

/* A running srun. Starts as {0}. Slurm kills its step when it dies, as it does with its parent. */
struct srun {
    pid_t pid;  /* 0 once it has ended */
    int status; /* then; 128 + n for signal n */
};

/* Frees the line. A quiet one has /dev/null for its stdin, stdout and stderr. */
int srun_start(struct srun *srun, struct srun_line *line, bool is_quiet,
               const struct inherited *inherited, struct error *err);
/* Reaps it, if it has ended. */
bool srun_is_running(struct srun *srun);
/* TERM would take half a minute. */
void srun_kill(struct srun *srun);

#endif
