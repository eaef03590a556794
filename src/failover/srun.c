#include "failover/srun.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "engine/command.h"
#include "proc/child.h"
#include "util/clock.h"
#include "util/file.h"

enum { KILL_TIMEOUT = SECOND, KILL_POLL = 2 };

/* srun reads these as options, and they are for all of the job's nodes. */
static void forget_size(struct strlist *env)
{
    static const char *const names[] = {"SLURM_NTASKS",        "SLURM_NPROCS", "SLURM_NNODES",
                                        "SLURM_JOB_NUM_NODES", "SLURM_GPUS",   "SLURM_HOSTFILE"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        env_set(env, names[i], NULL);
}

/* The part of sbatch's --gpus=[TYPE:]N that is on the step's nodes. */
static void add_gpus(const char *gpus, int nodes, int all_nodes, struct strlist *argv)
{
    const char *colon = strrchr(gpus, ':'), *count = colon ? colon + 1 : gpus;

    strlist_add(argv, "--gpus=%.*s%ld", (int)(count - gpus), gpus,
                strtol(count, NULL, 10) / all_nodes * nodes);
}

void srun_line_for_step(const struct request *request, const struct pool *pool, bool is_first,
                        const struct strlist *env, struct srun_line *line)
{
    int nodes = pool_count(pool, NODE_ACTIVE),
        all_nodes = (int)later((int64_t)pool->names.count, 1);
    long per_node = env_number(env, "SLURM_NTASKS_PER_NODE");
    struct strlist *argv = &line->argv;
    struct text list = {0};

    *line = (struct srun_line){0};
    strlist_add_all(&line->env, env->items);
    forget_size(&line->env);
    for (int node = 0; node < all_nodes; node++) {
        if (pool->roles[node] == NODE_ACTIVE)
            text_add(&list, "%s%s", list.length ? "," : "", pool->names.items[node]);
    }
    /* A step with a dead node keeps its resources. Without --no-kill, Slurm cuts saves short. */
    strlist_add_all(argv, (char *[]){request->srun[0], "--overlap", "--no-kill", NULL});
    strlist_add(argv, "--nodes=%d", nodes);
    strlist_add(argv, "--nodelist=%s", text_view(&list));
    if (per_node <= 0)
        per_node = later(env_number(env, "SLURM_NTASKS") / all_nodes, 1);
    strlist_add(argv, "--ntasks-per-node=%ld", per_node);
    if (env_get(env, "SLURM_GPUS"))
        add_gpus(env_get(env, "SLURM_GPUS"), nodes, all_nodes, argv);
    if (!is_first)
        strlist_add(argv, "--open-mode=append");
    strlist_add_all(argv, request->srun + 1);
    text_free(&list);
}

/* What a script exports for its own srun, such as a container or a binding, is not for a helper. */
static bool is_for_helper(const char *variable)
{
    static const char *const kept[] = {"SLURM_CONF",   "SLURM_JOB_ID=",        "SLURM_JOBID=",
                                       "SLURM_ARRAY_", "SLURM_RESTART_COUNT=", "SLURM_CLUSTER"};

    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (starts_with(variable, kept[i]))
            return true;
    }
    return !starts_with(variable, "SLURM_") && !starts_with(variable, "SRUN_") &&
           !starts_with(variable, "_SLURM_");
}

void srun_line_for_helper(const struct request *request, const char *name, const char *node,
                          char *const *command, const struct strlist *env, struct srun_line *line)
{
    *line = (struct srun_line){0};
    for (size_t i = 0; i < env->count; i++) {
        if (is_for_helper(env->items[i]))
            strlist_add(&line->env, "%s", env->items[i]);
    }
    strlist_add_all(&line->argv,
                    (char *[]){request->srun[0], "--overlap", "--nodes=1", "--ntasks=1",
                               "--cpus-per-task=1", "--gres=none", "--mpi=none", "--job-name",
                               (char *)name, "--nodelist", (char *)node, NULL});
    strlist_add_all(&line->argv, command);
}

int srun_start(struct srun *srun, struct srun_line *line, bool is_quiet,
               const struct inherited *inherited, struct error *err)
{
    int null = is_quiet ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    struct command command = {0};
    pid_t pid = -1;

    if (is_quiet && null < 0)
        error_set(err, STATUS_FAILED, "cannot open /dev/null: %s", strerror(errno));
    else if (command_find(line->argv.items[0], &line->env, &command, err) == 0)
        pid = child_start(&(struct program){command.path, line->argv.items, line->env.items},
                          (int[]){null, null, null}, inherited, err);
    *srun = pid < 0 ? (struct srun){0, err->status} : (struct srun){pid, 0};
    command_free(&command);
    fd_close(&null);
    strlist_free(&line->argv);
    strlist_free(&line->env);
    return pid < 0 ? -1 : 0;
}

bool srun_is_running(struct srun *srun)
{
    int wait_status;

    if (srun->pid && waitpid(srun->pid, &wait_status, WNOHANG) > 0)
        *srun = (struct srun){0, child_exit_code(wait_status)};
    return srun->pid;
}

void srun_kill(struct srun *srun)
{
    int64_t deadline = clock_now() + KILL_TIMEOUT;

    if (srun_is_running(srun))
        (void)kill(srun->pid, SIGKILL);
    while (srun_is_running(srun) && clock_now() < deadline)
        sleep_until(clock_now() + KILL_POLL);
    if (srun->pid)
        *srun = (struct srun){0, 128 + SIGKILL};
}
