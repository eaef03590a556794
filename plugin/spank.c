/* spank_rankup.so: the callbacks that Slurm calls.
 *
 * None of them returns a failure. From a required plugin that would drain the node in a batch step,
 * and from an optional one Slurm ignores it, so that the tasks would run without rankup. A step
 * that cannot have what it asked for ends its own process instead: the user's srun, or the task. */
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "submit.h"
#include "task.h"
#include "util/log.h"

SPANK_PLUGIN(rankup, 1)

enum { OPTION_ON, OPTION_OFF };
enum { NO_VALUE = 0, OPTIONAL_VALUE = 2 };

/* On a node this runs as root, and so leaves the user's text alone. */
static int take_option(int which, const char *value, int remote)
{
    if (remote)
        return 0;
    if (which == OPTION_ON)
        submit_turn_on(value);
    else
        submit_turn_off();
    return 0;
}

static struct spank_option options[] = {
    {"rankup", "[OPTIONS]",
     "start each task as one rank of a training job; see rankup(1). Implies --mpi=pmix and -K",
     OPTIONAL_VALUE, OPTION_ON, take_option},
    {"no-rankup", NULL, "run the tasks without rankup, whatever the job or the site says", NO_VALUE,
     OPTION_OFF, take_option},
};

static bool in_command(void)
{
    return spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR;
}

int slurm_spank_init(spank_t spank, int count, char **arguments)
{
    struct site site;
    struct error err;

    if (in_command()) {
        submit_begin(spank_context() == S_CTX_LOCAL);
    } else {
        if (site_read(&site, count, arguments, &err) < 0)
            slurm_error("rankup: %s", err.text);
        site_free(&site);
    }
    for (size_t i = 0; spank_context() != S_CTX_SLURMD && i < COUNT_OF(options); i++) {
        if (spank_option_register(spank, &options[i]) != ESPANK_SUCCESS)
            slurm_error("rankup: cannot offer --%s", options[i].name);
    }
    return 0;
}

int slurm_spank_init_post_opt(spank_t spank, int count, char **arguments)
{
    struct site site = {0};
    struct error err;

    (void)spank;
    if (!in_command())
        return 0;
    int result = submit_is_on() ? site_read(&site, count, arguments, &err) : 0;
    if (result < 0)
        error_set(&err, STATUS_FAILED, "%s; ask the admin to correct it", err.text);
    else
        result = submit_decide(&site, &err);
    site_free(&site);
    if (result == 0)
        return 0;
    slurm_error("rankup: %s", err.text);
    exit(err.status);
}

int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    struct error err;
    char host[HOST_NAME_MAX + 1] = "?";
    uint32_t rank = 0;

    if (task_wrap(spank, count, arguments, &err) == 0)
        return 0;
    (void)spank_getenv(spank, "SLURMD_NODENAME", host, sizeof(host));
    (void)spank_get_item(spank, S_TASK_GLOBAL_ID, &rank);
    log_as(host, rank);
    log_message("%s", err.text);
    _exit(err.status);
}
