#include "shim/check.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/number.h"
#include "util/say.h"

enum {
    /* rankup-check keeps the deadline itself, and can say more. */
    LAST_RESORT = MINUTE,
    /* A process that is stuck in the GPU's driver outlives even KILL. */
    KILL_PATIENCE = 2 * SECOND,
    GLANCE = 10,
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
static int prepare(const struct start *start, struct engine *checker, struct error *err)
{
    struct options options = *start->options;
    struct facts facts = start->facts;
    struct strlist *argv = &checker->argv;
    bool has_command = options.command[0] != NULL;
    char path[PATH_MAX];
    char *const command[] = {path, NULL};

    facts.per_node = false;
    options.command = command;
    if (find_program(path, err) < 0 ||
        engine_prepare(checker, &facts, &options, &start->inherited->env, err) < 0)
        return -1;
    strlist_add(argv, "--timeout=%s", format_duration(options.start_timeout).text);
    if (options.nccl)
        strlist_add(argv, "--nccl=%s", options.nccl);
    if (has_command)
        strlist_add(argv, "--for=%s", start->engine.command.path);
    if (options.strict)
        strlist_add(argv, "--strict");
    if (options.verbosity < (has_command ? VERBOSITY_VERBOSE : VERBOSITY_NORMAL))
        strlist_add(argv, "--quiet");
    return strlist_check(argv, err);
}

/* Gives an exit status. */
static int become_checker(const struct start *start, const struct engine *checker, pid_t parent)
{
    struct error err;

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return STATUS_FAILED;
    /* stdout is the engine's. */
    if (start->options->command[0])
        (void)dup2(STDERR_FILENO, STDOUT_FILENO);
    (void)engine_exec(checker, start->inherited, &err);
    say("%s", err.text);
    return STATUS_FAILED;
}

static bool told_to_end(const struct start *start)
{
    sigset_t pending;

    return inherited_signal_is_fatal(start->inherited, SIGTERM) && sigpending(&pending) == 0 &&
           sigismember(&pending, SIGTERM) == 1;
}

static void end_child(pid_t child)
{
    int64_t deadline = clock_now() + KILL_PATIENCE;

    (void)kill(child, SIGKILL);
    while (waitpid(child, NULL, WNOHANG) == 0 && clock_now() < deadline)
        sleep_until(clock_now() + GLANCE);
}

static int await_child(const struct start *start, pid_t child, struct error *err)
{
    int64_t deadline = clock_now() + start->options->start_timeout + LAST_RESORT;
    int status;
    pid_t ended;

    while ((ended = waitpid(child, &status, WNOHANG)) == 0) {
        if (told_to_end(start)) {
            end_child(child);
            return 128 + SIGTERM;
        }
        if (clock_now() >= deadline) {
            end_child(child);
            return fail_with(err, STATUS_DEADLINE,
                             "rankup-check is stuck; check this node's kernel log");
        }
        sleep_until(clock_now() + GLANCE);
    }
    if (ended < 0)
        return fail(err, "cannot wait for rankup-check: %s", strerror(errno));
    if (WIFSIGNALED(status) && told_to_end(start))
        return 128 + SIGTERM;
    if (WIFSIGNALED(status))
        return fail(err, "rankup-check died of signal %d (%s); check this node's kernel log",
                    WTERMSIG(status), strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status);
}

int check_run(const struct start *start, struct error *err)
{
    /* An ignored SIGCHLD would lose the child's status. */
    struct sigaction usual = {.sa_handler = SIG_DFL}, before;
    struct engine checker = {0};
    pid_t parent = getpid();
    int result = -1;

    if (prepare(start, &checker, err) < 0)
        goto out;
    (void)sigaction(SIGCHLD, &usual, &before);
    pid_t child = fork();
    if (child == 0)
        _exit(become_checker(start, &checker, parent));
    result = child > 0
                 ? await_child(start, child, err)
                 : fail(err, "cannot start rankup-check: %s; check ulimit -u", strerror(errno));
    (void)sigaction(SIGCHLD, &before, NULL);
out:
    engine_free(&checker);
    return result;
}
