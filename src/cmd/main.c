/* rankup: becomes one rank of a training job, or with -n starts several. */
#include "config.h"

#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/agent_backend.h"
#include "bootstrap/ancestry.h"
#include "bootstrap/siblings.h"
#include "cmd/arguments.h"
#include "cmd/bind_only.h"
#include "cmd/failure.h"
#include "cmd/help.h"
#include "cmd/host.h"
#include "cmd/run_check.h"
#include "cmd/watched.h"
#include "engine/environment.h"
#include "gpu/nccl_id.h"
#include "net/local.h"
#include "options/handover.h"
#include "place/place.h"
#include "startup/exchange.h"
#include "startup/membership.h"
#include "startup/network.h"
#include "startup/node.h"
#include "startup/ready.h"
#include "startup/watchdog.h"
#include "util/log.h"
#include "util/memory.h"

/* How long a node with a wrong option waits for the others, before it speaks for itself. */
enum { REFUSAL_TIMEOUT = 5 * SECOND };

/* All are static, since a thread that is given up on may use them to the end. */
static struct handover handover;
static struct inherited inherited;
static struct launch launch;
static struct options options;
static struct start start = {.options = &options, .inherited = &inherited, .launch = &launch};
static struct peers peers = PEERS_NONE;

/* The steps' results, in order. */
static struct identity identity;
static struct node_plan plan;
static struct job_info job_info;
static struct rank_setup setup;
static struct watched watched = {.start = &start, .setup = &setup, .keeper.fd = -1};

static int complain(const struct error *err)
{
    log_message("%s", err->text);
    return err->status;
}

static int refuse(const struct error *err, bool shared)
{
    failure_refuse(&start, &job_info, err, shared);
    return err->status;
}

/* A shell stops a script only if its child died of the signal. QUIT would leave a core file. */
static int end_with(int status, int ended_by)
{
    sigset_t only;

    if (!ended_by || ended_by == SIGQUIT)
        return status;
    sigemptyset(&only);
    sigaddset(&only, ended_by);
    if (sigprocmask(SIG_UNBLOCK, &only, NULL) == 0)
        (void)raise(ended_by);
    return 128 + ended_by;
}

/* Steps 1 to 4, on the watchdog's thread. */
static int start_up(struct error *err)
{
    json_t *contact = NULL;
    struct error fault;

    /* 1. Join the job. */
    if (membership_join(&start, &identity, err) < 0)
        return -1;

    /* 2. Meet the node's other ranks, and plan. */
    if ((identity.rank == 0 && !(contact = network_offer(&start, &identity, &peers.keeper, err))) ||
        node_meet(&start, &peers, &identity, contact, &plan, err) < 0)
        return -1;

    /* 3. Exchange with the other nodes, get the engine ready, and wait until all ranks have. */
    if (exchange_job_info(&start, &peers, &identity, &plan, &job_info, err) < 0)
        return -1;
    if (!start.fault.status &&
        (ready_prepare(&start, &peers, &identity, &plan, &job_info, &setup, &fault) < 0 ||
         (ready_can_watch(&start, &plan, &job_info) &&
          watched_connect(&watched, &start, &plan, &fault) < 0)))
        start_fault(&start, &fault);
    if (ready_await_all(&start, &peers, &identity, &plan, &setup, err) < 0)
        return -1;

    /* 4. Leave the launcher to the engine. */
    return membership_leave(&start, &peers, err);
}

static int become_engine(void)
{
    struct error err;

    (void)engine_exec(&setup.engine, &inherited, &err);
    return refuse(&err, false);
}

/* 5. Bind, and become the engine or its watcher. */
static int run_engine(void)
{
    struct error err;
    int ended_by = 0;

    node_bind(&start, &plan);
    if (options_watch(&options)) {
        int status = watched_run(&watched, &ended_by);
        return end_with(status, ended_by);
    }
    int unsound = options.check ? run_check(&start, &setup, -1, &err) : 0;
    if (unsound < 0)
        return refuse(&err, false);
    return unsound || !options.command[0] ? unsound : become_engine();
}

/* Gives 0, or the status to exit with. */
static int run_steps(int (*steps)(struct error *), int signals)
{
    struct error err;
    int outcome = watchdog_run(&start, steps, signals, &watched.is_connected, &err);

    /* The TERM may be the one that follows an abort, for tasks that have not heard of it. */
    if (outcome == SIGTERM && start.backend == &backend_agent &&
        clock_now() > start.deadline.deadline)
        return STATUS_DEADLINE;
    if (outcome > 0 && !(start.backend->is_aborted && start.backend->is_aborted()))
        return end_with(128 + outcome, outcome);
    if (outcome > 0)
        error_set(&err, STATUS_FAILED, "another rank has ended the job");
    if (outcome != 0)
        failure_end_job(&start, &identity, &job_info, &err);
    return outcome ? err.status : 0;
}

static int run_in_job(int signals)
{
    struct error err;

    if (!start.fault.status && peers_start_keeper(&peers, &start, &err) < 0)
        start_fault(&start, &err);
    int status = run_steps(start_up, signals);
    return status || options.explain ? status : run_engine();
}

static int meet_only(struct error *err)
{
    return bind_only_meet(&start, &peers, &identity, &plan, err);
}

static int run_bind_only(int signals)
{
    struct error err;

    setup.info.hosted = launch.hosted;
    if (engine_prepare(&setup.engine, &setup.info, &options, &inherited.env, &err) < 0)
        return refuse(&err, false);
    int outcome = watchdog_run(&start, meet_only, signals, &watched.is_connected, &err);
    if (outcome > 0)
        return end_with(128 + outcome, outcome);
    if (outcome < 0 && options.strict)
        return refuse(&err, false);
    if (outcome < 0)
        bind_only_warn(&start, &err);
    else
        node_bind(&start, &plan);
    return become_engine();
}

/* fault, if it has a status, is what has gone wrong so far; shared, that all tasks have it. */
static int run_rank(const struct error *fault, bool shared)
{
    bool node_only = options.place.bind_only && !options.explain && !fault->status;
    struct error err;
    int signals = watchdog_hold_signals(&start, &err);

    if (signals < 0)
        return complain(&err);
    start.fault = *fault;
    start.misused = fault->status != 0;
    if (!options.place.bind_only)
        launch_mark_engine(&launch, &inherited.env);
    /* A mistake in a helper that an engine starts must not abort the training. */
    bool can_tell_all =
        launch.has_pmix || (launch_can_meet(&launch) && !options.place.bind_only && !shared);
    if (fault->status && (!can_tell_all || launch.nested))
        return refuse(fault, shared);
    start_init(&start, node_only);
    return node_only ? run_bind_only(signals) : run_in_job(signals);
}

static int join_nodes(struct error *err)
{
    int count = start.misused ? -1 : host_count_ranks(&options, &launch, &inherited, &start.fault);

    return agent_backend_join_nodes(&launch, &options, count, &start.fault, &start.deadline,
                                    &identity, err);
}

static int host_ranks(char *const *argv)
{
    bool has_agent = options.torchrun || launch_spans_step(&launch, &options);
    struct error err;
    int ended_by = 0, status = 0;

    if (options.local_ranks && has_agent) {
        int signals = watchdog_hold_signals(&start, &err);
        start_init(&start, false);
        start.backend = &backend_agent;
        if ((status = signals < 0 ? complain(&err) : run_steps(join_nodes, signals)) != 0)
            return status;
        launch_mark_engine(&launch, &inherited.env);
    }
    status = options.local_ranks
                 ? host_run(&options, &launch, has_agent ? &identity : NULL, &inherited, argv,
                            &ended_by, &err)
                 : host_run_as_init(&options, &launch, &inherited, argv, &ended_by, &err);
    return status < 0 ? refuse(&err, false) : end_with(status, ended_by);
}

/* The step's other nodes wait for this one among the agents, so that is where it must tell them. */
static int refuse_among_nodes(char *const *argv, const struct error *fault)
{
    start.fault = *fault;
    start.misused = true;
    options.start_timeout = earlier(options.start_timeout, REFUSAL_TIMEOUT);
    return host_ranks(argv);
}

static void settle_launch(bool logs_notes)
{
    const struct ancestry ancestry = ancestry_read(&launch);
    struct strlist notes = {0};

    launch.unheard = launch.unheard && stderr_is_discarded();
    launch_settle(&launch, &ancestry, &options, &notes);
    /* Nothing in the variables of MPICH's mpiexec tells one job from another. */
    if (launch.pmi_fd >= 0)
        (void)format_into(launch.name, sizeof(launch.name), "pmi %d",
                          (int)local_peer(launch.pmi_fd));
    log_as(launch.host, launch.rank);
    for (size_t i = 0; logs_notes && i < notes.count; i++)
        log_message("%s", notes.items[i]);
    strlist_free(&notes);
}

static int run(char *const *argv)
{
    struct error fault = {0};
    char host[HOST_MAX] = "";

    argv = handover_take(&handover, argv);
    if (argv[1] && strcmp(argv[1], PLACE_HELPER_OPTION) == 0)
        return place_print_first_gpu(argv + 2) < 0;
    if (argv[1] && strcmp(argv[1], NCCL_HELPER_OPTION) == 0)
        return nccl_print_version(argv + 2) < 0;
    if (inherited_capture(&inherited, &fault) < 0)
        return complain(&fault);
    launch_detect(&launch, &inherited.env, gethostname(host, sizeof(host) - 1) == 0 ? host : "?",
                  siblings_in_batch_step(env_number(&inherited.env, "SLURM_TASK_PID")));
    bool parsed = arguments_read(argv, &launch, &inherited.env, &options, &fault) == 0;
    if (handover.unasked)
        handover_only_bind(&handover, &options, &fault);
    log_as(launch.host, launch.rank);
    inherited.command = options.torchrun ? options.torchrun->script : options.command[0];
    if (options.help || options.version)
        return help_print(&options, &fault) < 0 ? complain(&fault) : 0;
    if (parsed && !options.local_ranks && options_watch(&options) && host_adopts_orphans())
        return host_ranks(argv);
    settle_launch(parsed);
    place_prepare_process(&options.place);
    if (parsed && !options.place.bind_only)
        environment_forget_defaults(&inherited.env);
    bool needs_one_job = !options.place.bind_only || options.explain || options.local_ranks;
    bool refused = parsed && needs_one_job && launch_check(&launch, &options, &fault) < 0;
    if (!options.local_ranks || launch.hosted ||
        (fault.status && !(launch_spans_step(&launch, &options) && launch_has_node_alone(&launch))))
        return run_rank(&fault, refused);
    log_as(launch.host, -1);
    return fault.status ? refuse_among_nodes(argv, &fault) : host_ranks(argv);
}

int main(int argc, char **argv)
{
    /* A thread's own heap grows a page at a time, with a system call for each. */
    (void)mallopt(M_ARENA_MAX, 1);
    memory_take_over_jansson();
    /* No exit handlers: a thread may be stuck inside PMIx, holding its locks. */
    _exit(argc > 0 ? run(argv) : STATUS_FAILED);
}
