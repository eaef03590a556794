#include "submit.h"

#include <stdlib.h>
#include <string.h>

#include <slurm/slurm_version.h>

#include "options/sources.h"
#include "srun.h"
#include "step.h"
#include "util/clock.h"

/* What sbatch and salloc leave for the commands of their job: "off", or "on" and the options. */
#define JOB_CHOICE "SLURM_RANKUP_JOB"
/* Slurm's own way to the same end. It cannot tell the job's options from the step's. */
#define INHERITED_OPTION(name) "SLURM_SPANK__SLURM_SPANK_OPTION_rankup_" name

/* Slurm drops a variable of 128 KiB. */
enum { OPTIONS_MAX = 64 * 1024, SLURM_FENCE_TIMEOUT = 5 * MINUTE };

enum choice { CHOICE_NONE, CHOICE_ON, CHOICE_OFF };

/* Slurm's callbacks carry no context. */
static struct {
    bool in_srun;
    struct srun srun;
    enum choice choice;
    bool inherited; /* the choice is still that of the surrounding job */
    struct text options;
    struct error fault;
} self;

void submit_begin(bool in_srun)
{
    const char *job = getenv(JOB_CHOICE);

    self.in_srun = in_srun;
    unsetenv(INHERITED_OPTION("rankup"));
    unsetenv(INHERITED_OPTION("no_rankup"));
    if (in_srun)
        (void)srun_remember(&self.srun, &self.fault);
    if (!job)
        return;
    self.inherited = true;
    self.choice = starts_with(job, "on") ? CHOICE_ON : CHOICE_OFF;
    if (self.choice == CHOICE_ON)
        text_add(&self.options, "%s", job + strlen("on"));
}

void submit_turn_on(const char *options)
{
    /* A step adds to the options of its job. A new job starts afresh. */
    if (self.inherited && !self.in_srun)
        text_free(&self.options);
    self.inherited = false;
    self.choice = CHOICE_ON;
    if (options)
        text_add(&self.options, " %s", options);
}

void submit_turn_off(void)
{
    self.inherited = false;
    self.choice = CHOICE_OFF;
    text_free(&self.options);
}

bool submit_is_on(void)
{
    return self.choice == CHOICE_ON;
}

/* A NULL value unsets. */
static int put(const char *name, const char *value, struct error *err)
{
    return (value ? setenv(name, value, 1) : unsetenv(name)) < 0 ? fail_no_memory(err) : 0;
}

/* Reads what rankup will read in the tasks. */
static int read_options(struct options *options, const struct site *site, struct error *err)
{
    static char *const some_command[] = {"COMMAND", NULL};
    const char *variable = getenv("RANKUP_OPTIONS");

    if (self.options.failed)
        return fail_no_memory(err);
    if (self.options.length > OPTIONS_MAX)
        return fail(err, "--rankup: the options are longer than %d bytes", OPTIONS_MAX);
    if (sources_read_file(options, CONF_PATH, err) < 0 ||
        sources_read_words(options, "plugstack.conf", text_view(&site->options), err) < 0 ||
        sources_read_variable(options, variable ? variable : "", err) < 0 ||
        sources_read_words(options, "--rankup", text_view(&self.options), err) < 0)
        return -1;
    if (options->help || options->version)
        return fail(err, "--rankup: --help and --version start no job; give them to %s itself",
                    site->path);
    options->command = some_command;
    return options_check(options, err);
}

/* rankup must give up before Slurm does, since only rankup can say who is missing. */
static int outlast_start_timeout(const struct options *options, struct error *err)
{
    const char *given = getenv("SLURM_PMIX_TIMEOUT");
    long needed = (long)((options->start_timeout + MINUTE + SECOND - 1) / SECOND);
    char seconds[32];

    if (needed <= (given ? strtol(given, NULL, 10) : SLURM_FENCE_TIMEOUT / SECOND))
        return 0;
    (void)format_into(seconds, sizeof(seconds), "%ld", needed);
    return put("SLURM_PMIX_TIMEOUT", seconds, err);
}

/* srun reads its variables before its arguments, so that --mpi and -K0 still win. */
static int imply_srun_options(const struct options *options, struct error *err)
{
    struct strlist *env = &self.srun.env;
    const char *type = env_get(env, "SLURM_MPI_TYPE");
    /* In a step, such as salloc's shell, the variable is Slurm's record of that step. */
    bool type_stays = type && (starts_with(type, "pmix") || !env_get(env, "SLURM_STEP_ID"));
    bool add_mpi = !type_stays && !options->local_ranks;
    bool add_kill = !env_get(env, "SLURM_KILL_BAD_EXIT") && !options_watch(options);

    if (options->place.bind_only)
        return 0;
    if (add_mpi) {
        env_set(env, "SLURM_MPI_TYPE", "pmix");
        env_set(env, STEP_ADDED_MPI, "1");
    }
    if (add_kill) {
        env_set(env, "SLURM_KILL_BAD_EXIT", "1");
        env_set(env, STEP_ADDED_KILL, "1");
    }
    if (strlist_check(env, err) < 0)
        return -1;
    return add_mpi || add_kill ? srun_start_anew(&self.srun, err)
                               : outlast_start_timeout(options, err);
}

static int notify_job(struct error *err)
{
    struct text choice = {0};

    if (self.choice == CHOICE_NONE)
        return 0;
    text_add(&choice, "%s%s", self.choice == CHOICE_ON ? "on" : "off", text_view(&self.options));
    int result = choice.failed ? fail_no_memory(err) : put(JOB_CHOICE, choice.data, err);
    text_free(&choice);
    return result;
}

/* The last chance for it: slurm_spank_local_user_init reaches only one component of a step. */
static int notify_step(struct error *err)
{
    bool multi_prog = srun_has_multi_prog(&self.srun);
    bool bindable =
        self.choice == CHOICE_NONE && !self.fault.status && !multi_prog && !srun_uses_container();

    if (submit_is_on() && multi_prog && !CAN_PREPEND)
        return fail(err, "--rankup with --multi-prog needs Slurm 23.11; use --no-rankup "
                         "--mpi=pmix -K, and put rankup before each command in the file");
    if (put(STEP_OPTIONS, submit_is_on() ? text_view(&self.options) : NULL, err) < 0 ||
        put(STEP_BINDABLE, bindable ? "1" : NULL, err) < 0 ||
        put(STEP_MULTI_PROG, multi_prog ? "1" : NULL, err) < 0)
        return -1;
    return put(STEP_OWN_MASKS, srun_has_cpu_bind(&self.srun) ? "1" : NULL, err);
}

int submit_decide(const struct site *site, struct error *err)
{
    struct options options;
    int result = 0;

    srun_note_options_read(&self.srun);
    if (srun_starts_mpi_daemon(&self.srun))
        submit_turn_off();
    if (submit_is_on() && self.fault.status)
        return fail(err, "%s", self.fault.text);
    options_init(&options);
    if (submit_is_on())
        result = read_options(&options, site, err);
    if (result == 0)
        result = self.in_srun ? notify_step(err) : notify_job(err);
    if (result == 0 && submit_is_on() && self.in_srun)
        result = imply_srun_options(&options, err);
    options_free(&options);
    return result;
}
