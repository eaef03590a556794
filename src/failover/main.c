/* rankup-failover: runs a job's step again on other nodes, when one of them fails. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "failover/guard.h"
#include "failover/slurm_job.h"
#include "failover/steps.h"
#include "util/file.h"
#include "util/log.h"
#include "util/memory.h"

static struct inherited inherited;
static struct supervisor supervisor;

/* Gives whether the job is a batch job. */
static bool examine_job(void)
{
    struct text shown = {0};

    slurm_job_show(&shown);
    struct slurm_job job = slurm_job_parse(text_view(&shown), 0);
    if (!slurm_job_has_no_kill(text_view(&shown), job.is_batch))
        log_message(
            "warning: found no --no-kill for this job. Without it, Slurm ends the job when it "
            "notices a dead node; %s",
            job.is_batch
                ? "add the line #SBATCH --no-kill, as sbatch's command line cannot always be seen"
                : "give it to salloc");
    strlist_free(&job.nodes);
    text_free(&shown);
    return job.is_batch;
}

/* The number for each node must be known, as the step has other nodes than the job. */
static int check_tasks(const struct pool *pool, struct error *err)
{
    long tasks = env_number(&inherited.env, "SLURM_NTASKS");

    if (tasks <= 0 || tasks % (long)pool->names.count == 0 ||
        env_number(&inherited.env, "SLURM_NTASKS_PER_NODE") > 0)
        return 0;
    return fail(err,
                "the job's %ld tasks do not divide among its %zu nodes, spares included; give "
                "sbatch --ntasks-per-node in place of --ntasks",
                tasks, pool->names.count);
}

static int supervise(const struct request *request, const char *host, struct error *err)
{
    struct pool pool;
    int status = -1;

    if (pool_open(&pool, env_get(&inherited.env, "SLURM_JOB_NODELIST"), host, request, err) == 0 &&
        check_tasks(&pool, err) == 0) {
        bool is_batch = examine_job();
        inherited.command = request->srun[0];
        supervisor = (struct supervisor){request, &inherited, .pool = &pool};
        if (supervisor_open(&supervisor, err) == 0) {
            supervisor.guard.is_wanted = is_batch && pool.own >= 0;
            status = steps_run(&supervisor, err);
        }
        supervisor_close(&supervisor);
    }
    pool_free(&pool);
    return status;
}

/* Gives the exit status, or -1. */
static int run(char *const *words, struct error *err)
{
    char own[HOST_MAX] = "?";
    struct request request;

    if (inherited_capture(&inherited, err) < 0)
        return -1;
    (void)gethostname(own, sizeof(own) - 1);
    const char *node = env_get(&inherited.env, "SLURMD_NODENAME");
    log_as(node ? node : own, -1);
    if (words[0] && strcmp(words[0], GUARD_OPTION) == 0)
        return guard_run(words[1], &inherited, err);
    if (request_parse(words, &request, err) < 0)
        return -1;
    if (!request.fixed_answer)
        return supervise(&request, node ? node : own, err);
    return fd_write_all(STDOUT_FILENO, request.fixed_answer, strlen(request.fixed_answer)) < 0
               ? fail(err, "cannot write to stdout: %s", strerror(errno))
               : 0;
}

int main(int argc, char **argv)
{
    struct error err;

    memory_take_over_jansson();
    int status = run(argv + (argc > 0), &err);
    if (status < 0)
        log_message("%s", err.text);
    return status < 0 ? err.status : status;
}
