/* rankup-check: an engine that tells whether its job is sound. */
#include "config.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "check/hosts.h"
#include "check/stages.h"
#include "check/suspect.h"
#include "net/local.h"
#include "proto/failover.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/number.h"

static const char help[] =
    "Usage: srun --mpi=pmix -K rankup rankup-check [OPTION]...\n"
    "Check a job's ranks, network and GPUs. rankup --check runs this program for you.\n\n"
    "  --nccl auto|off|PATH  the libnccl to use; off leaves the GPUs unchecked\n"
    "  --for PROGRAM         use the libraries of PROGRAM's Python environment\n"
    "  --timeout DURATION    for the whole check: 4m\n"
    "  --strict              treat warnings as errors\n"
    "  -q, --quiet           leave out the measurements\n"
    "  -h, --help            print this text\n"
    "  --version             print the version\n\n"
    "Exit status: 0 if the job is sound; 124 if a rank is missing, stuck or cannot be reached;\n"
    "125 for any other fault.\n";

static struct check_run run = {.nccl = "auto"};

/* Whether **at is the option, as NAME VALUE or NAME=VALUE. *value is NULL if that is missing. */
static bool takes_value(char *const **at, const char *name, const char **value)
{
    const char *word = **at;
    size_t length = strlen(name);

    if (strncasecmp(word, name, length) != 0 || (word[length] && word[length] != '='))
        return false;
    if (word[length])
        *value = word + length + 1;
    else
        *value = (*at)[1] ? *++*at : NULL;
    return true;
}

static bool is(const char *word, const char *short_name, const char *long_name)
{
    return (short_name && strcmp(word, short_name) == 0) || strcasecmp(word, long_name) == 0;
}

/* Sets *answer if the options ask for a text in place of a check. */
static int parse_options(char *const *at, const char **answer, struct error *err)
{
    const char *timeout = "4m";
    int64_t milliseconds;

    run.deadline = clock_now() + MINUTE; /* for telling the others of a mistake */
    for (; *at; at++) {
        const char *word = *at, *value = word;
        if (is(word, "-h", "--help"))
            *answer = help;
        else if (is(word, NULL, "--version"))
            *answer = "rankup-check " PACKAGE_VERSION "\n";
        else if (is(word, NULL, "--strict"))
            run.strict = true;
        else if (is(word, "-q", "--quiet"))
            run.quiet = true;
        else if (takes_value(&at, "--nccl", &value))
            run.nccl = value;
        else if (takes_value(&at, "--for", &value))
            run.program = value;
        else if (takes_value(&at, "--timeout", &value))
            timeout = value;
        else
            return fail(err, "unknown option '%s'; see rankup-check --help", word);
        if (!value || !value[0])
            return fail(err, "%s needs a value; see rankup-check --help", word);
    }
    if (!parse_duration(timeout, &milliseconds) || milliseconds == 0)
        return fail(err, "--timeout takes a duration such as 90s or 5m, not '%s'", timeout);
    run.deadline = clock_now() + milliseconds;
    return 0;
}

/* A rank that has lost the keeper knows of no other that could be at fault. */
static void tell_supervisor(const struct error *reason)
{
    int rank = run.identity.job.rank;
    struct failover_contact supervisor;
    struct error ignored;

    if (!failover_read_contact(&run.env, &supervisor))
        return;
    int suspect = rank == 0 ? suspect_find(reason->text, run.collective.hosts)
                  : starts_with(reason->text, "rank 0 ") ? 0
                                                         : rank;
    if (suspect >= 0)
        (void)failover_tell(
            &supervisor,
            (struct failover_message){FAILOVER_SUSPECT, .number = suspect, .text = reason->text},
            &ignored);
}

static void announce(const struct error *reason)
{
    const struct kvs_client *kvs = &run.collective.kvs;
    char claim[128];
    struct error ignored;

    /* A lost keeper is reported once a node. The claim is held until the process ends. */
    (void)format_into(claim, sizeof(claim), "check %s %d", kvs->address, kvs->port);
    if (local_claim(claim, &ignored) < 0 && errno == EADDRINUSE)
        sleep_until(clock_now() + SECOND);
    else
        log_message("the check failed:\n%s", reason->text);
    tell_supervisor(reason);
}

static bool uses_gpus(void)
{
    return run.shape.has_gpus && strcasecmp(run.nccl, "off") != 0;
}

static void log_passed(void)
{
    const struct rankup_job *job = &run.identity.job;
    char about_nccl[96];

    if (uses_gpus())
        (void)format_into(about_nccl, sizeof(about_nccl), ", GPUs, and an all-reduce with NCCL %s",
                          nccl_version_text(run.toolkit.nccl.version).text);
    else
        (void)format_into(about_nccl, sizeof(about_nccl), ". NCCL was not run: %s",
                          run.shape.has_gpus ? "--nccl is off" : "no rank has a GPU");
    log_message("the check of %d rank%s on %d node%s passed: identity, binding, reachability%s",
                job->world_size, plural(job->world_size), job->nodes, plural(job->nodes),
                about_nccl);
}

static int join(struct error *err)
{
    if (!env_get(&run.env, "RANKUP_LOCAL_RANK"))
        return fail(err, "rankup-check needs the variables of one of rankup's workers; run "
                         "'rankup --check'");
    if (identity_read(&run.identity, &run.env, err) < 0 ||
        collective_open(&run.collective, &run.identity, "check", err) < 0)
        return -1;
    run.collective.announce = announce;
    return 0;
}

static int complain(const struct error *err)
{
    log_message("%s", err->text);
    return err->status;
}

static int print(const char *answer)
{
    struct error err;

    if (fputs(answer, stdout) >= 0 && fflush(stdout) == 0)
        return 0;
    error_set(&err, STATUS_FAILED, "cannot write to stdout: %s", strerror(errno));
    return complain(&err);
}

static int check(char *const *words)
{
    struct error mistake = {0}, err;
    const char *answer = NULL;
    char host[256] = "";

    strlist_add_all(&run.env, environ);
    log_as(gethostname(host, sizeof(host) - 1) == 0 ? host : "?", env_number(&run.env, "RANK"));
    (void)parse_options(words, &answer, &mistake);
    if (answer)
        return print(answer);
    if (join(&err) < 0)
        return complain(mistake.status ? &mistake : &err);
    /* The first round carries a mistake, so that it is printed once for the job. */
    if (check_run_hosts(&run, &mistake, &err) < 0 ||
        (uses_gpus() && check_run_gpus(&run, &err) < 0))
        return err.status;
    if (run.identity.job.rank == 0)
        log_passed();
    return 0;
}

int main(int argc, char **argv)
{
    memory_take_over_jansson();
    /* NCCL logs to stdout, and never flushes it. */
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    /* No exit handlers: a thread may be stuck inside CUDA, holding its locks. */
    _exit(argc > 0 ? check(argv + 1) : STATUS_FAILED);
}
