#include "cmd/host.h"

#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "bootstrap/pmix_server.h"
#include "bootstrap/prompt.h"
#include "cmd/ranks.h"
#include "engine/environment.h"
#include "place/place.h"
#include "proto/diagnostics.h"
#include "util/log.h"
#include "util/number.h"

static int count_cpus(void)
{
    cpu_set_t cpus[CPUS_MAX / CPU_SETSIZE];

    return sched_getaffinity(0, sizeof(cpus), cpus) < 0
               ? 1
               : (int)earlier(CPU_COUNT_S(sizeof(cpus), cpus), LOCAL_RANKS_MAX);
}

int host_count_ranks(const struct options *options, const struct launch *launch,
                     const struct inherited *inherited, struct error *err)
{
    struct strlist env = {0};
    const struct place_request request = {
        .options = &options->place, .env = &env, .offline = launch_is_offline(launch, options)};
    int word = options->torchrun ? options->torchrun->nproc : 0, gpus = 0;

    if (options->local_ranks != COUNT_AUTO)
        return options->local_ranks;
    environment_preview(options, &inherited->env, &env);
    if (options->place.visible != VISIBLE_NONE && word != NPROC_CPU)
        gpus = place_count_gpus(&request, err);
    strlist_free(&env);
    if (gpus == 0 && word == NPROC_GPU)
        return fail(err, "--nproc-per-node is gpu, but this node shows none; ask Slurm for GPUs, "
                         "or give a number");
    if (gpus <= 0)
        return gpus < 0 ? -1 : word ? count_cpus() : 1;
    return (int)later(options->place.gpus_per_rank > 0 ? gpus / options->place.gpus_per_rank : gpus,
                      1);
}

static int warn_if_no_srun(const struct options *options, const struct launch *launch, int size,
                           const struct inherited *inherited, struct error *err)
{
    struct strlist warnings = {0};
    int result = 0;

    launch_warn_if_no_srun(launch, size, options->command, &inherited->env, &warnings);
    if (warnings.count && options->torchrun) {
        log_message(NOTE_PREFIX "the job has more nodes or tasks than this; for all of them, put "
                                "srun before rankup-torchrun");
        strlist_free(&warnings);
    }
    if (warnings.count && options->strict)
        result = fail(err, STRICT_PREFIX "%s", warnings.items[0]);
    else if (warnings.count)
        log_message("warning: %s", warnings.items[0]);
    strlist_free(&warnings);
    return result;
}

/*
 * All ranks share a terminal, for a debugger in any of them. Left out are those whose prompt is
 * hidden, and all further copies of a shell, since they would fight over it at once.
 */
static bool gets_stdin(const struct options *options, int rank)
{
    const char *shown = options->watch.show_ranks;

    return rank == 0 || (isatty(STDIN_FILENO) && !prompt_is_shown_by(options->command) &&
                         (!shown || list_has_number(shown, rank) > 0));
}

/* PMIx's listener calls select, and aborts if its socket's number is too high for that. */
static int start_server(int size, struct inherited *inherited, struct error *err)
{
    if (inherited_make_room(inherited, err) < 0 || server_start(size, err) < 0)
        return -1;
    return inherited_plug_room(inherited, err);
}

/* An MPI program would take all of a node's ranks for the one task. torchrun leaves that so. */
static void prepare_for_agent(const struct options *options, const struct launch *launch,
                              const struct identity *node, int local, struct strlist *env)
{
    struct text place = {0};

    text_add(&place, "%s %d %d %d %d %s", node->job, node->local_ranks[local], node->size, local,
             node->local_size, launch->host);
    env_set(env, HOSTED_VARIABLE, text_view(&place));
    text_free(&place);
    if (options->torchrun)
        return;
    server_forget_outer(env);
    /* No such file is open. Without it, MPICH would run as N worlds of one, where Open MPI fails.
     */
    env_set(env, "PMI_FD", "999999");
}

static int start_ranks(struct ranks *ranks, const struct options *options,
                       const struct launch *launch, const struct identity *node, char *const *argv,
                       struct error *err)
{
    int result = 0;

    for (int rank = 0; result == 0 && rank < ranks->size && !ranks->interrupted; rank++) {
        struct strlist env = {0};
        strlist_add_all(&env, ranks->inherited->env.items);
        env_set(&env, HOSTED_VARIABLE, "1");
        if (node)
            prepare_for_agent(options, launch, node, rank, &env);
        else
            result = server_prepare_rank(rank, &env, err);
        if (result == 0)
            result = ranks_start(ranks, rank, &(struct program){"/proc/self/exe", argv, env.items},
                                 gets_stdin(options, rank), err);
        strlist_free(&env);
    }
    return result;
}

static void end_on_abort(struct ranks *ranks)
{
    struct abort_request request;
    char reason[96];

    /* An engine exits after MPI_Abort, and then its watcher takes over. */
    if (!server_take_abort(&request) || (ranks->watched && !request.explained))
        return;
    (void)format_into(reason, sizeof(reason), "rank %d aborted with status %d", request.rank,
                      request.status);
    /* Only the low byte survives an exit, and an abort must not look like success. */
    int status = request.status & 0xff ? request.status & 0xff : request.status != 0;
    if (request.explained)
        ranks_end(ranks, status, SIGKILL, NULL);
    else
        ranks_end(ranks, status, SIGTERM, reason);
}

static int cancelled_by(const struct ranks *ranks)
{
    return ranks->status == 128 + ranks->asked_by ? ranks->asked_by : 0;
}

int host_run(const struct options *options, const struct launch *launch,
             const struct identity *node, struct inherited *inherited, char *const *argv,
             int *ended_by, struct error *err)
{
    struct ranks ranks;
    int size = node ? node->local_size : host_count_ranks(options, launch, inherited, err);
    bool is_alone = !node || node->size == size;
    int outcome = -1;

    if (size < 0 || (is_alone && warn_if_no_srun(options, launch, size, inherited, err) < 0) ||
        inherited_check_files(inherited, size, err) < 0)
        return -1;
    bool is_open = ranks_open(&ranks, size, options_watch(options), options, inherited, err) == 0;
    ranks.first_rank = node ? node->local_ranks[0] : 0;
    if (is_open && (node || start_server(size, inherited, err) == 0) &&
        start_ranks(&ranks, options, launch, node, argv, err) == 0) {
        while ((outcome = ranks_wait(&ranks, server_abort_flag(), err)) > 0)
            end_on_abort(&ranks);
    }
    ranks_close(&ranks);
    server_stop();
    *ended_by = cancelled_by(&ranks);
    /* Outside one step, the nodes share no console. */
    if (outcome == 0 && ranks.status && ranks.first_rank > 0 && !launch_spans_step(launch, options))
        log_message("the job has ended with status %d; rank 0's node has the verdict",
                    ranks.status);
    return outcome < 0 ? -1 : ranks.status;
}

bool host_adopts_orphans(void)
{
    int is_subreaper = 0;

    return getpid() == 1 || (prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper) == 0 && is_subreaper);
}

int host_run_as_init(const struct options *options, const struct launch *launch,
                     const struct inherited *inherited, char *const *argv, int *ended_by,
                     struct error *err)
{
    const struct program self = {"/proc/self/exe", argv, inherited->env.items};
    struct ranks ranks;
    int outcome = ranks_open(&ranks, 1, true, options, inherited, err);

    ranks.first_rank = launch->rank;
    if (outcome == 0 && (outcome = ranks_start(&ranks, 0, &self, true, err)) == 0)
        outcome = ranks_wait(&ranks, -1, err);
    ranks_close(&ranks);
    *ended_by = cancelled_by(&ranks);
    return outcome < 0 ? -1 : ranks.status;
}
