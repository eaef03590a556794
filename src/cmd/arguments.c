#include "cmd/arguments.h"

#include <string.h>

#include "engine/torchrun_worker.h"
#include "options/sources.h"
#include "options/torchrun_values.h"
#include "proto/failover.h"
#include "util/memory.h"

static int read_torchrun(char *const *argv, const struct launch *launch, const struct strlist *env,
                         struct options *options, struct error *err)
{
    /* Static, since options borrows them. */
    static struct torchrun torchrun;
    static char *script[] = {"--", "script", NULL};
    const struct torchrun_worker worker = {argv[0],      launch->host,       launch->name,
                                           launch->rank, launch->local_rank, launch->local_tasks};
    struct error later_failure;
    int result =
        torchrun_parse(&torchrun, argv + 1, env, err) < 0 ? -1 : torchrun_interpret(&torchrun, err);

    options->torchrun = &torchrun;
    options->help =
        torchrun.values[TORCHRUN_HELP] || (result == 0 && torchrun.values[TORCHRUN_COMPLETION]);
    script[1] = torchrun.script ? torchrun.script : script[1];
    torchrun_set_defaults(&torchrun, env, options);
    /* Also after a failure, for --report. */
    if (sources_read_all(options, CONF_PATH, env, script, result == 0 ? err : &later_failure) ==
            0 &&
        result == 0) {
        torchrun_apply(&torchrun, launch->hosted ? &worker : NULL, env, options);
        return 0;
    }
    /* These two decide whom the failure is told to. */
    options->local_ranks = 1;
    torchrun.meeting.is_standalone = torchrun.values[TORCHRUN_STANDALONE] != NULL;
    for (; *argv; argv++)
        torchrun.meeting.is_standalone |= strcmp(*argv, "--standalone") == 0;
    return -1;
}

/* The supervisor goes by the report of a watched job. */
static void apply_failover(const struct strlist *env, struct watch_options *watch)
{
    struct failover_contact supervisor;

    if (!failover_read_contact(env, &supervisor))
        return;
    watch->on = watch->is_supervised = true;
    watch->first_attempt = supervisor.first_attempt;
    if (!watch->report)
        replace_string(&watch->report, FAILOVER_NO_REPORT);
}

int arguments_read(char *const *argv, const struct launch *launch, const struct strlist *env,
                   struct options *options, struct error *err)
{
    options_init(options);
    int result = torchrun_is_name(argv[0])
                     ? read_torchrun(argv, launch, env, options, err)
                     : sources_read_all(options, CONF_PATH, env, argv + 1, err);
    apply_failover(env, &options->watch);
    return result;
}
