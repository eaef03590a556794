#include "bootstrap/launch.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/node_list.h"
#include "util/log.h"
#include "util/text.h"

static int int_or(const struct strlist *env, const char *name, int fallback)
{
    long number = env_number(env, name);

    return number < 0 || number > INT_MAX ? fallback : (int)number;
}

struct job_ids launch_job_ids(const struct strlist *env)
{
    long job = env_number(env, "SLURM_JOB_ID"), step = env_number(env, "SLURM_STEP_ID");
    struct job_ids ids = {.step = "0"};

    (void)format_into(ids.job, sizeof(ids.job), "%ld", job >= 0 ? job : (long)getpid());
    if (job >= 0 && step >= 0 && step < FIRST_SPECIAL_STEP)
        (void)format_into(ids.step, sizeof(ids.step), "%ld", step);
    else if (job >= 0)
        (void)format_into(ids.step, sizeof(ids.step), "batch");
    (void)format_into(ids.both, sizeof(ids.both), "%s.%s", ids.job, ids.step);
    long array = env_number(env, "SLURM_ARRAY_JOB_ID"),
         task = env_number(env, "SLURM_ARRAY_TASK_ID");
    if (job >= 0 && array >= 0 && task >= 0) {
        (void)format_into(ids.array_job, sizeof(ids.array_job), "%ld", array);
        (void)format_into(ids.array_task, sizeof(ids.array_task), "%ld", task);
    }
    return ids;
}

static bool in_srun_step(const struct strlist *env)
{
    long step = env_number(env, "SLURM_STEP_ID");

    return step >= 0 && step < FIRST_SPECIAL_STEP && env_number(env, "SLURM_PROCID") >= 0;
}

/* The components of a heterogeneous step go by the first one's job. */
static void name_step(const struct strlist *env, char *name, size_t size)
{
    long job = env_number(env, "SLURM_JOB_ID");
    long leader = env_number(env, "SLURM_JOB_ID_HET_GROUP_0");
    bool is_component =
        leader >= 0 && job >= leader && job < leader + env_number(env, "SLURM_HET_SIZE");

    (void)format_into(name, size, SLURM_NAMESPACE "%ld.%ld", is_component ? leader : job,
                      env_number(env, "SLURM_STEP_ID"));
}

/* An srun without --mpi=pmix hands on the PMIX_* variables of the step that it was called from. */
static bool pmix_is_of_this_step(const struct strlist *env, const char *namespace,
                                 const char *step_name)
{
    char own[64];

    (void)format_into(own, sizeof(own), SLURM_NAMESPACE "%ld.%ld", env_number(env, "SLURM_JOB_ID"),
                      env_number(env, "SLURM_STEP_ID"));
    return (strcmp(namespace, own) == 0 || strcmp(namespace, step_name) == 0) &&
           env_number(env, "PMIX_RANK") == env_number(env, "SLURM_PROCID");
}

/* Slurm (22.05 to 26.05) looks the step's node number up in the job's node list. */
static bool direct_get_works(const struct strlist *env)
{
    const char *job_nodes = env_get(env, "SLURM_JOB_NODELIST");
    const char *step_nodes = env_get(env, "SLURM_STEP_NODELIST");

    return job_nodes && step_nodes && strcmp(job_nodes, step_nodes) == 0;
}

static void detect_srun(struct launch *launch, const struct strlist *env, const char *namespace)
{
    const char *local_tasks = env_get(env, "SLURM_GTIDS");

    launch->launcher = LAUNCHER_SRUN;
    launch->direct_get_works = direct_get_works(env);
    name_step(env, launch->step_name, sizeof(launch->step_name));
    launch->has_pmix = namespace && pmix_is_of_this_step(env, namespace, launch->step_name);
    launch->node_list = env_get(env, "SLURM_STEP_NODELIST");
    launch->local_ranks = local_tasks;
    launch->rank = int_or(env, "SLURM_PROCID", 0);
    launch->tasks = int_or(env, "SLURM_STEP_NUM_TASKS", int_or(env, "SLURM_NTASKS", 1));
    launch->local_rank = int_or(env, "SLURM_LOCALID", 0);
    launch->echoed = env_number(env, "SLURM_NODEID") > 0;
    launch->unheard = launch->rank > 0 && env_get(env, "SLURM_PTY_PORT");
    for (; local_tasks && *local_tasks; local_tasks++)
        launch->local_tasks += *local_tasks == ',';
    if (env_get(env, "SLURMD_NODENAME"))
        copy_printable(launch->host, sizeof(launch->host), env_get(env, "SLURMD_NODENAME"));
    (void)format_into(launch->name, sizeof(launch->name), "slurm.%ld.%ld",
                      env_number(env, "SLURM_JOB_ID"), env_number(env, "SLURM_STEP_ID"));
}

static void detect_other(struct launch *launch, const struct strlist *env, const char *namespace)
{
    launch->launcher = LAUNCHER_OTHER;
    launch->has_pmix = namespace != NULL;
    launch->rank = int_or(env, namespace ? "PMIX_RANK" : "PMI_RANK", 0);
    launch->tasks = int_or(env, namespace ? "OMPI_COMM_WORLD_SIZE" : "PMI_SIZE", 0);
    launch->local_rank =
        int_or(env, namespace ? "OMPI_COMM_WORLD_LOCAL_RANK" : "MPI_LOCALRANKID", 0);
    launch->local_tasks =
        int_or(env, namespace ? "OMPI_COMM_WORLD_LOCAL_SIZE" : "MPI_LOCALNRANKS", 0);
    launch->pmi_fd = namespace || !env_get(env, "MPI_LOCALNRANKS") ? -1 : int_or(env, "PMI_FD", -1);
    copy_printable(launch->name, sizeof(launch->name), namespace ? namespace : "pmi");
}

/* See HOSTED_VARIABLE. */
static bool detect_agent(struct launch *launch, const char *hosted)
{
    int *const numbers[] = {&launch->rank, &launch->tasks, &launch->local_rank,
                            &launch->local_tasks};
    char *at = hosted ? strchr(hosted, ' ') : NULL;

    if (!at)
        return false;
    (void)format_into(launch->name, sizeof(launch->name), "%.*s", (int)(at - hosted), hosted);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = (int)strtol(at, &at, 10);
    (void)format_into(launch->host, sizeof(launch->host), "%s", at + (*at == ' '));
    launch->launcher = LAUNCHER_RANKUP;
    return launch->hosted = launch->has_agent = true;
}

struct task_name {
    char text[JOB_NAME_MAX + 16];
};

static struct task_name name_task(const struct launch *launch)
{
    struct task_name name;

    (void)format_into(name.text, sizeof(name.text), "%s %d", launch->name, launch->rank);
    return name;
}

void launch_detect(struct launch *launch, const struct strlist *env, const char *host_name,
                   bool in_batch_step)
{
    const char *namespace =
        env_number(env, "PMIX_RANK") >= 0 ? env_get(env, "PMIX_NAMESPACE") : NULL;
    bool of_slurm = namespace && starts_with(namespace, SLURM_NAMESPACE);

    *launch = (struct launch){.tasks = 1, .local_tasks = 1, .may_abort = true, .pmi_fd = -1};
    copy_printable(launch->host, sizeof(launch->host), host_name);
    if (detect_agent(launch, env_get(env, HOSTED_VARIABLE)))
        return;
    if (namespace && starts_with(namespace, SERVER_JOB_PREFIX)) {
        detect_other(launch, env, namespace);
        launch->launcher = LAUNCHER_RANKUP;
        launch->hosted = env_get(env, HOSTED_VARIABLE) != NULL;
        launch->tasks = (int)strtol(namespace + strlen(SERVER_JOB_PREFIX), NULL, 10);
        launch->local_rank = launch->rank;
        launch->local_tasks = launch->tasks;
    } else if (namespace && (!of_slurm || !env_get(env, "SLURM_JOB_ID"))) {
        detect_other(launch, env, namespace);
    } else if (!in_batch_step && in_srun_step(env) &&
               (namespace || !env_get(env, "MPI_LOCALNRANKS"))) {
        detect_srun(launch, env, namespace);
    } else if (env_number(env, "PMI_SIZE") > 1 &&
               (!in_batch_step || env_get(env, "MPI_LOCALNRANKS"))) {
        detect_other(launch, env, NULL);
    } else if (env_get(env, "PMI_PORT") && env_number(env, "MPI_LOCALNRANKS") > 0 &&
               env_number(env, "PMI_ID") + env_number(env, "MPI_LOCALNRANKS") > 1) {
        detect_other(launch, env, NULL);
        launch->has_pmi_port = true;
        launch->rank = int_or(env, "PMI_ID", 0);
        launch->tasks = (int)later(launch->local_tasks, launch->rank + 1L);
    }
    const char *engine_of = env_get(env, ENGINE_OF_VARIABLE);
    launch->nested = engine_of && strcmp(engine_of, name_task(launch).text) == 0;
}

void launch_mark_engine(const struct launch *launch, struct strlist *env)
{
    if (launch->has_pmix || (launch->launcher == LAUNCHER_SRUN && launch_can_meet(launch)))
        env_set(env, ENGINE_OF_VARIABLE, name_task(launch).text);
}

bool launch_has_several(const struct launch *launch)
{
    return launch->tasks > 1 || launch->rank > 0;
}

bool launch_can_meet(const struct launch *launch)
{
    bool of_step = launch->launcher == LAUNCHER_SRUN && launch->node_list && launch->local_ranks;

    return launch->has_agent || (launch_has_several(launch) && (of_step || launch->pmi_fd >= 0));
}

bool launch_spans_step(const struct launch *launch, const struct options *options)
{
    return launch->launcher == LAUNCHER_SRUN && launch_can_meet(launch) && !launch->nested &&
           !(options->torchrun && options->torchrun->meeting.is_standalone);
}

static void leave_task(struct launch *launch)
{
    launch->has_pmix = false;
    launch->rank = launch->local_rank = 0;
    launch->tasks = launch->local_tasks = 1;
}

void launch_settle(struct launch *launch, const struct ancestry *ancestry,
                   const struct options *options, struct strlist *notes)
{
    enum origin origin = ancestry->origin;
    bool typed = origin == ORIGIN_TYPED, stray = origin == ORIGIN_STRAY;
    bool starts_job = options->local_ranks || !options->place.bind_only;
    /* mpirun can give each task a terminal, in which to type the same command. */
    bool may_have_peers = launch->launcher == LAUNCHER_OTHER && launch->has_pmix;

    launch->nested |= ancestry->in_engine || typed || origin == ORIGIN_PIPED;
    launch->may_abort = !typed && !(stray && launch->launcher == LAUNCHER_SRUN);
    launch->echoed &= ancestry->unwrapped;
    if (origin == ORIGIN_CLEANED && starts_job && !options->torchrun)
        strlist_add(notes,
                    "%sthis is a launcher's task without its variables, so %s as a job of its "
                    "own. Keep the SLURM_* and PMIX_* variables: drop env -i, or a container's "
                    "--cleanenv and --containall",
                    ancestry->several ? "warning: " : NOTE_PREFIX,
                    ancestry->several ? "each task runs" : "any other task runs");
    if (stray && options->local_ranks && !options->torchrun && launch_has_several(launch))
        strlist_add(notes,
                    NOTE_PREFIX
                    "-n ignores the variables of task %d, since no launcher is seen to have "
                    "set them. If one has, each of its tasks starts a separate job; drop -n",
                    launch->rank);
    if (typed && !options->local_ranks && !may_have_peers && starts_job &&
        launch_has_several(launch))
        strlist_add(notes,
                    "warning: this shell is only one of %d tasks, so only 1 rank starts here. For "
                    "more, use rankup -n N, or srun --overlap --mpi=pmix -K rankup",
                    launch->tasks);
    if (options->torchrun && options->torchrun->meeting.is_standalone && !typed && !stray &&
        !launch->hosted && launch->rank == 0 && launch->tasks > 1)
        strlist_add(notes,
                    NOTE_PREFIX "with --standalone, each of the %d tasks runs a job of its own",
                    launch->tasks);
    if (options->local_ranks ? typed || stray : typed && !may_have_peers)
        leave_task(launch);
}

static int count_nodes(const struct launch *launch)
{
    struct strlist names = {0};
    int count = node_list_expand(launch->node_list, &names) ? (int)names.count : 0;

    strlist_free(&names);
    return count;
}

bool launch_has_node_alone(const struct launch *launch)
{
    return launch->tasks == count_nodes(launch);
}

static int check_torchrun(const struct launch *launch, const struct options *options,
                          struct error *err)
{
    const struct torchrun_meeting *meeting = &options->torchrun->meeting;
    int nodes = count_nodes(launch);

    if (!launch_spans_step(launch, options))
        return meeting->min_nodes > 1 && meeting->port == 0
                   ? fail(err, "no other node can find port 0; give %s a port", meeting->option)
                   : 0;
    if (launch->tasks != nodes)
        return fail(err,
                    "this step has %d tasks on %d node%s, and each would start the node's workers; "
                    "give srun --ntasks-per-node=1%s",
                    launch->tasks, nodes, plural(nodes),
                    meeting->max_nodes == 1 ? ", or --standalone for a job in each task" : "");
    if (nodes < meeting->min_nodes || nodes > meeting->max_nodes)
        return fail(
            err,
            "--nnodes is %s, but this step has %d nodes; give --nnodes %d, or srun --nodes=%d%s",
            meeting->nnodes, nodes, nodes, meeting->min_nodes,
            meeting->max_nodes == 1 ? ". For a job of its own on each node, give --standalone"
                                    : "");
    return 0;
}

static int refuse_local_ranks(const struct launch *launch, const struct options *options,
                              const char *command_line, struct error *err)
{
    int nodes = (int)later(count_nodes(launch), 1);
    char count[16] = "auto";

    if (options->local_ranks > 0)
        (void)format_into(count, sizeof(count), "%d", options->local_ranks);
    return fail(err,
                "-n would start a separate job in each task of this step. Have srun start one task "
                "on each node, or one for each rank and drop -n:\n"
                "    srun --nodes=%d --ntasks-per-node=1 rankup -n %s%s\n"
                "    srun --mpi=pmix -K --nodes=%d --ntasks-per-node=%s rankup%s",
                nodes, count, command_line, nodes, options->local_ranks > 0 ? count : "GPUS",
                command_line);
}

int launch_check(const struct launch *launch, const struct options *options, struct error *err)
{
    struct text command_line = {0};
    int result = 0;

    if (launch->hosted)
        return 0;
    if (options->torchrun)
        return check_torchrun(launch, options, err);
    if (!launch_has_several(launch))
        return 0;
    text_add_words(&command_line, options->command);
    if (launch->has_pmi_port) {
        result = fail(err, "with -pmi-port, mpiexec does not tell its tasks of each other, so each "
                           "would train alone; leave that option out");
    } else if (options->local_ranks) {
        if (!launch_spans_step(launch, options) || !launch_has_node_alone(launch))
            result = refuse_local_ranks(launch, options, text_view(&command_line), err);
    } else if (!launch->has_pmix && !launch_can_meet(launch) && launch->launcher == LAUNCHER_SRUN) {
        result = fail(
            err,
            "this step has %d tasks, but neither PMIx nor SLURM_STEP_NODELIST and SLURM_GTIDS, "
            "so each would train alone. Keep Slurm's variables, or add --mpi=pmix:\n"
            "    srun --mpi=pmix -K rankup%s",
            launch->tasks, text_view(&command_line));
    } else if (!launch->has_pmix && !launch_can_meet(launch)) {
        result = fail(err,
                      "this launcher started %d tasks without PMIx, so each would train alone; use "
                      "srun, the mpiexec of Open MPI or MPICH, or rankup -n",
                      launch->tasks);
    }
    text_free(&command_line);
    return result;
}

bool launch_is_offline(const struct launch *launch, const struct options *options)
{
    bool on_its_own = launch->launcher == LAUNCHER_NONE || launch->launcher == LAUNCHER_RANKUP ||
                      options->local_ranks;

    return options->explain && (options->place.cpus || (options->place.topology && on_its_own));
}

void launch_warn_if_no_srun(const struct launch *launch, int ranks, char *const *command,
                            const struct strlist *env, struct strlist *warnings)
{
    int nodes = int_or(env, "SLURM_JOB_NUM_NODES", 1);
    int tasks = int_or(env, "SLURM_NTASKS", nodes);
    struct text command_line = {0};

    if (launch->launcher != LAUNCHER_NONE || !env_get(env, "SLURM_JOB_ID") ||
        (nodes <= 1 && tasks <= ranks))
        return;
    text_add_words(&command_line, command);
    strlist_add(warnings,
                "the job has %d tasks on %d node%s, but without srun only %d rank%s here. Use:\n"
                "    srun --mpi=pmix -K rankup%s",
                tasks, nodes, plural(nodes), ranks, ranks == 1 ? " starts," : "s start,",
                text_view(&command_line));
    text_free(&command_line);
}
