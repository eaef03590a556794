#include "task.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "options/handover.h"
#include "proto/job.h"
#include "site.h"
#include "step.h"

struct task {
    spank_t spank;
    struct strlist env;  /* as it was before the plugin took its variables out */
    char **command;      /* Slurm's own vector */
    const char *options; /* NULL if the step did not ask */
    struct site site;
};

static int put(const struct task *task, const char *name, const char *value, struct error *err)
{
    if (spank_setenv(task->spank, name, value, 1) != ESPANK_SUCCESS)
        return fail(err, "cannot set %s in the task; it must be shorter than 128 KiB", name);
    return 0;
}

/* An srun that the task starts must not take these for its user's wishes, nor rankup stale ones
 * for this task's. */
static void forget_step_variables(const struct task *task, bool ordinary_step)
{
    static const char *const names[] = {HANDOVER_DEFAULTS, HANDOVER_OPTIONS, HANDOVER_COMMAND,
                                        STEP_OPTIONS,      STEP_BINDABLE,    STEP_OWN_MASKS,
                                        STEP_MULTI_PROG,   STEP_ADDED_MPI,   STEP_ADDED_KILL};

    if (env_get(&task->env, STEP_ADDED_KILL))
        (void)spank_unsetenv(task->spank, "SLURM_KILL_BAD_EXIT");
    if (env_get(&task->env, STEP_ADDED_MPI) && !ordinary_step)
        (void)spank_unsetenv(task->spank, "SLURM_MPI_TYPE");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        (void)spank_unsetenv(task->spank, names[i]);
}

static void add_defaults(struct text *options, const struct task *task)
{
    text_add(options, "%s%s", text_view(&task->site.options),
             env_get(&task->env, STEP_OWN_MASKS) ? " --bind=none" : "");
}

/* The command is a rankup of the user's choice, perhaps of another release. */
static int pass_options(const struct task *task, struct error *err)
{
    const char *variable = env_get(&task->env, "RANKUP_OPTIONS");
    struct text options = {0};

    add_defaults(&options, task);
    text_add(&options, "%s%s%s", variable ? " " : "", variable ? variable : "", task->options);
    int result = options.failed   ? fail_no_memory(err)
                 : options.length ? put(task, "RANKUP_OPTIONS", options.data, err)
                                  : 0;
    text_free(&options);
    return result;
}

static int put_first(const struct task *task, char *path, struct error *err)
{
#if CAN_PREPEND
    if (spank_prepend_task_argv(task->spank, 1, (const char *[]){path}) != ESPANK_SUCCESS)
        return fail(err, "Slurm refused to put rankup before the command");
#else
    /* The vector cannot grow. It is this process's own copy, which Slurm is about to exec. */
    if (put(task, HANDOVER_COMMAND, task->command[0], err) < 0)
        return -1;
    task->command[0] = path;
#endif
    return 0;
}

static int hand_over(const struct task *task, struct error *err)
{
    static char marked[PATH_MAX + sizeof(HANDOVER_MARK)];
    const char *path = task->site.path;
    const char *name = base_name(path);
    struct text defaults = {0};

    if (access(path, X_OK) < 0)
        return fail_with(err, STATUS_NOT_FOUND,
                         "cannot run '%s': %s; ask the admin to install rankup on this node, or to "
                         "correct path= in plugstack.conf. A container needs it mounted",
                         path, strerror(errno));
    (void)format_into(marked, sizeof(marked), "%.*s" HANDOVER_MARK "%s", (int)(name - path - 1),
                      path, name);
    add_defaults(&defaults, task);
    int result = defaults.failed ? fail_no_memory(err)
                                 : put(task, HANDOVER_DEFAULTS, text_view(&defaults), err);
    text_free(&defaults);
    if (result == 0 && task->options)
        result = put(task, HANDOVER_OPTIONS, task->options, err);
    return result < 0 ? -1 : put_first(task, marked, err);
}

static int wrap(struct task *task, int count, char *const *arguments, struct error *err)
{
    int words = 0;

    if (site_read(&task->site, count, arguments, err) < 0)
        return fail(err, "%s; ask the admin to correct it on this node", err->text);
    if (spank_get_item(task->spank, S_JOB_ARGV, &words, &task->command) != ESPANK_SUCCESS ||
        words < 1 || !task->command[0])
        return fail(err, "Slurm does not tell the task's command");
    bool is_rankup = !env_get(&task->env, STEP_MULTI_PROG) &&
                     (strcmp(base_name(task->command[0]), "rankup") == 0 ||
                      strcmp(task->command[0], task->site.path) == 0);
    if (task->options)
        return is_rankup ? pass_options(task, err) : hand_over(task, err);
    bool has_gpus = env_number(&task->env, "SLURM_GPUS_ON_NODE") > 0;
    return task->site.bind_by_default && has_gpus && !is_rankup ? hand_over(task, err) : 0;
}

int task_wrap(spank_t spank, int count, char *const *arguments, struct error *err)
{
    struct task task = {.spank = spank};
    uint32_t step = UINT32_MAX;
    char **env = NULL;

    if (spank_get_item(spank, S_JOB_STEPID, &step) != ESPANK_SUCCESS ||
        spank_get_item(spank, S_JOB_ENV, &env) != ESPANK_SUCCESS)
        return fail(err, "Slurm does not tell which step this is");
    strlist_add_all(&task.env, env);
    task.options = env_get(&task.env, STEP_OPTIONS);
    bool ordinary_step = step < FIRST_SPECIAL_STEP;
    int result = strlist_check(&task.env, err);
    forget_step_variables(&task, ordinary_step);
    if (result == 0 && ordinary_step && (task.options || env_get(&task.env, STEP_BINDABLE))) {
        result = wrap(&task, count, arguments, err);
        /* A step that did not ask runs as it would without the plugin. */
        if (!task.options)
            result = 0;
    }
    site_free(&task.site);
    strlist_free(&task.env);
    return result;
}
