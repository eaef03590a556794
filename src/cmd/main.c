/* rankup: becomes one rank of a training job, or with -n starts several. */
#include "config.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/ancestry.h"
#include "bootstrap/siblings.h"
#include "cmd/host.h"
#include "engine/environment.h"
#include "gpu/nccl_id.h"
#include "options/handover.h"
#include "options/sources.h"
#include "startup/run_check.h"
#include "startup/start.h"
#include "startup/watchdog.h"
#include "util/log.h"
#include "util/memory.h"

/* Static, since a thread that is given up on may use them to the end. */
static struct handover handover;
static struct inherited inherited;
static struct launch launch;
static struct options options;
static struct start start = {.options = &options, .inherited = &inherited, .launch = &launch};

static int complain(const struct error *err)
{
    log_message("%s", err->text);
    return err->status;
}

static int refuse(const struct error *err, bool shared)
{
    watchdog_refuse(&start, err, shared);
    return err->status;
}

/* A shell stops a script only if its child died of the signal. */
static int die_of(int signal_number)
{
    sigset_t only;

    sigemptyset(&only);
    sigaddset(&only, signal_number);
    if (sigprocmask(SIG_UNBLOCK, &only, NULL) == 0)
        (void)raise(signal_number);
    return 128 + signal_number;
}

/* QUIT would leave a core file of rankup's. */
static int end_with(int status, int ended_by)
{
    return ended_by && ended_by != SIGQUIT ? die_of(ended_by) : status;
}

static int print_help_or_version(void)
{
    struct text text = {0};
    struct error err;

    if (options.help) {
        text_add(&text, "Usage: srun --mpi=pmix -K rankup [OPTION]... [--] COMMAND [ARG]...\n"
                        "       rankup -n N [OPTION]... [--] COMMAND [ARG]...\n"
                        "Start COMMAND as one rank of a distributed training job.\n\n");
        options_describe(&text);
        text_add(
            &text, "%s",
            "\nThe first choice is the default. A switch is undone by its --no- form.\n"
            "Options come from " CONF_PATH ", then RANKUP_OPTIONS, then here.\n"
            "A duration is 90, 90s, 5m or 2h.\n\n"
            "In ARG and --env, these are replaced, and %%{ is a literal %{:\n"
            "  %{rank} %{world_size} %{local_rank} %{local_world_size} %{node_rank} %{nodes}\n"
            "  %{device} %{master_addr} %{master_port} %{job} %{step} %{run_id} %{attempt}\n"
            "  %{array_job} %{array_task} %{seed} %{resume}\n\n"
            "Exit status: COMMAND's own, or when watching that of the first rank to fail; 75 for\n"
            "a requeue; 124 if a rank was late, lost or hung; 125 if rankup failed or was "
            "misused;\n"
            "126 if COMMAND cannot run; 127 if it is not found.\n");
    } else {
        text_add(&text, "rankup %s\n", PACKAGE_VERSION);
    }
    bool written = fputs(text_view(&text), stdout) >= 0 && fflush(stdout) == 0;
    error_set(&err, STATUS_FAILED, "cannot write to stdout: %s", strerror(errno));
    text_free(&text);
    return written ? 0 : complain(&err);
}

static int host_ranks(char *const *argv)
{
    struct error err;
    int ended_by = 0;
    int status = options.local_ranks
                     ? host_run(&options, &launch, &inherited, argv, &ended_by, &err)
                     : host_run_as_init(&options, &launch, &inherited, argv, &ended_by, &err);

    if (status < 0)
        return refuse(&err, false);
    return end_with(status, ended_by);
}

static int become_engine(void)
{
    struct error err;

    (void)engine_exec(&start.engine, &inherited, &err);
    return refuse(&err, false);
}

/* Step 5. */
static int run_engine(void)
{
    struct error err;
    int ended_by = 0;

    start_bind(&start);
    if (options_watch(&options)) {
        int status = watched_run(&start, &ended_by);
        return end_with(status, ended_by);
    }
    int unsound = options.check ? run_check(&start, &err) : 0;
    if (unsound < 0)
        return refuse(&err, false);
    return unsound || !options.command[0] ? unsound : become_engine();
}

static int run_bind_only(int signals)
{
    struct error err;

    if (engine_prepare(&start.engine, &start.rank_info, &options, &inherited.env, &err) < 0)
        return refuse(&err, false);
    int outcome = watchdog_run(&start, bind_only_run, signals, &err);
    if (outcome > 0)
        return end_with(128 + outcome, outcome);
    if (outcome < 0 && options.strict)
        return refuse(&err, false);
    if (outcome < 0)
        watchdog_warn_unbound(&start, &err);
    else
        start_bind(&start);
    return become_engine();
}

static int run_rank(const struct error *fault, bool shared)
{
    struct error err;
    int signals = watchdog_hold_signals(&inherited, &err);

    if (signals < 0)
        return complain(&err);
    start.misused = fault->status != 0;
    if (!options.place.bind_only)
        launch_mark_engine(&launch, &inherited.env);
    /* A mistake in a helper that an engine starts must not abort the training. */
    if (fault->status && (!launch.has_pmix || launch.nested))
        return refuse(fault, shared);
    if (start_prepare(&start, fault, &err) < 0)
        return complain(&err);
    if (start.node_only)
        return run_bind_only(signals);
    int outcome = watchdog_run(&start, start_run, signals, &err);
    if (outcome > 0)
        return end_with(128 + outcome, outcome);
    if (outcome < 0) {
        watchdog_end_job(&start, &err);
        return err.status;
    }
    return options.explain ? 0 : run_engine();
}

static void settle_launch(bool tells)
{
    const struct ancestry ancestry = ancestry_read(&launch);
    struct strlist notes = {0};

    launch.unheard = launch.unheard && stderr_is_discarded();
    launch_settle(&launch, &ancestry, &options, &notes);
    log_as(launch.host, launch.rank);
    for (size_t i = 0; tells && i < notes.count; i++)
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
    options_init(&options);
    bool parsed = sources_read_all(&options, CONF_PATH, &inherited.env, argv + 1, &fault) == 0;
    if (handover.unasked)
        handover_only_bind(&handover, &options, &fault);
    log_as(launch.host, launch.rank);
    inherited.command = options.command[0];
    if (options.help || options.version)
        return print_help_or_version();
    if (parsed && !options.local_ranks && options_watch(&options) && host_adopts_orphans())
        return host_ranks(argv);
    settle_launch(parsed);
    place_prepare_process(&options.place);
    if (parsed && !options.place.bind_only)
        environment_forget_defaults(&inherited.env);
    bool needs_one_job = !options.place.bind_only || options.explain || options.local_ranks;
    bool refused =
        parsed && needs_one_job && launch_check(&launch, &options, &inherited.env, &fault) < 0;
    if (!options.local_ranks || launch.hosted || fault.status)
        return run_rank(&fault, refused);
    log_as(launch.host, -1);
    return host_ranks(argv);
}

int main(int argc, char **argv)
{
    /* A thread's own heap grows a page at a time, with a system call for each. */
    (void)mallopt(M_ARENA_MAX, 1);
    memory_take_over_jansson();
    /* No exit handlers: a thread may be stuck inside PMIx, holding its locks. */
    _exit(argc > 0 ? run(argv) : STATUS_FAILED);
}
