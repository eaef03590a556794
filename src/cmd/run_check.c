#include "cmd/run_check.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proc/child.h"
#include "proto/failover.h"
#include "util/number.h"
#include "util/signals.h"

enum {
    /* rankup-check keeps the deadline itself, and can say more. */
    LAST_RESORT = MINUTE,
    /* A process that is stuck in the GPU's driver outlives even KILL. */
    KILL_TIMEOUT = 2 * SECOND,
    /* When the job is called off, a check that has failed is about to end by itself. */
    LAST_WORDS = 2 * SECOND,
    POLL_INTERVAL = 10,
};

static int find_program(char path[PATH_MAX], struct error *err)
{
    char own[PATH_MAX] = "";

    if (readlink("/proc/self/exe", own, sizeof(own) - 1) < 0 ||
        !format_into(path, PATH_MAX, "%.*srankup-check", (int)(base_name(own) - own), own))
        return fail(err, "--check cannot tell where rankup is installed: %s", strerror(errno));
    if (access(path, X_OK) < 0)
        return fail(err, "--check cannot run %s: %s; install it beside rankup", path,
                    strerror(errno));
    return 0;
}

/* As an engine of its own, and always a worker. */
static int prepare(const struct start *start, const struct rank_setup *setup,
                   struct engine *checker, struct error *err)
{
    struct options options = *start->options;
    struct rank_info rank_info = setup->info;
    struct strlist *argv = &checker->argv;
    bool has_command = options.command[0] != NULL;
    char path[PATH_MAX];
    char *const command[] = {path, NULL};

    rank_info.per_node = false;
    options.command = command;
    if (find_program(path, err) < 0 ||
        engine_prepare(checker, &rank_info, &options, &start->inherited->env, err) < 0)
        return -1;
    env_set(&checker->env, FAILOVER_VARIABLE, env_get(&start->inherited->env, FAILOVER_VARIABLE));
    strlist_add(argv, "--timeout=%s", format_duration(options.start_timeout).text);
    if (options.nccl)
        strlist_add(argv, "--nccl=%s", options.nccl);
    if (has_command)
        strlist_add(argv, "--for=%s", setup->engine.command.path);
    if (options.strict)
        strlist_add(argv, "--strict");
    if (options.verbosity < (has_command ? VERBOSITY_VERBOSE : VERBOSITY_NORMAL))
        strlist_add(argv, "--quiet");
    return 0;
}

static void end_child(pid_t child)
{
    (void)kill(child, SIGKILL);
    child_reap(child, clock_now() + KILL_TIMEOUT);
}

static int await_child(const struct start *start, pid_t child, int orders, struct error *err)
{
    int64_t deadline = clock_now() + start->options->start_timeout + LAST_RESORT;
    int64_t called_off = NEVER;
    int status = 0;
    pid_t ended;

    while ((ended = waitpid(child, &status, WNOHANG)) == 0 &&
           !inherited_pending_end(start->inherited) &&
           clock_now() < earlier(deadline, called_off)) {
        if (poll_one(orders, POLLIN, clock_now() + POLL_INTERVAL, err) > 0) {
            orders = -1;
            called_off = clock_now() + LAST_WORDS;
        }
    }
    if (ended < 0)
        return fail(err, "cannot wait for rankup-check: %s", strerror(errno));
    if (ended && WIFEXITED(status))
        return WEXITSTATUS(status);
    if (!ended)
        end_child(child);
    if (inherited_pending_end(start->inherited))
        return 128 + inherited_pending_end(start->inherited);
    if (ended)
        return fail(err, "rankup-check died of signal %d (%s); check this node's kernel log",
                    WTERMSIG(status), signal_name(WTERMSIG(status)).text);
    if (called_off != NEVER)
        return 128 + SIGTERM;
    return fail_with(err, STATUS_DEADLINE, "rankup-check is stuck; check this node's kernel log");
}

int run_check(const struct start *start, const struct rank_setup *setup, int orders,
              struct error *err)
{
    /* An ignored SIGCHLD would lose the child's status. */
    struct sigaction usual = {.sa_handler = SIG_DFL}, before;
    struct engine checker = {0};
    /* stdout is the engine's. */
    const int fds[] = {-1, start->options->command[0] ? STDERR_FILENO : -1, -1};
    int result = -1;

    if (prepare(start, setup, &checker, err) < 0)
        goto out;
    (void)sigaction(SIGCHLD, &usual, &before);
    struct program program = {checker.command.path, checker.argv.items, checker.env.items};
    pid_t child = child_start(&program, fds, start->inherited, err);
    if (child > 0)
        result = await_child(start, child, orders, err);
    (void)sigaction(SIGCHLD, &before, NULL);
out:
    engine_free(&checker);
    return result;
}
