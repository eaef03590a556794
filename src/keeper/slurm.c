#include "keeper/slurm.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proc/task.h"
#include "proto/job.h"

enum { SCONTROL_TIMEOUT = 20 * SECOND };

/* An array's own id is also that of its last element, and would stand for all of them. */
static int name_job(char *name, size_t size, struct error *err)
{
    const char *array = getenv("SLURM_ARRAY_JOB_ID"), *element = getenv("SLURM_ARRAY_TASK_ID");
    const char *job = getenv("SLURM_JOB_ID");
    bool is_element = array && element && job && strcmp(array, job) == 0;

    if (!job ||
        !format_into(name, size, "%s%s%s", job, is_element ? "_" : "", is_element ? element : ""))
        return fail(err, "this is no Slurm job");
    return 0;
}

/* The keeper's signals stay blocked: Slurm's TERM must not cut this short. */
static int exec_scontrol(void *argv, int output_fd)
{
    if (dup2(output_fd, STDOUT_FILENO) >= 0 && dup2(output_fd, STDERR_FILENO) >= 0)
        execvp("scontrol", argv);
    return STATUS_NOT_FOUND;
}

/* Call task_cancel also after a failure. */
static int run_scontrol(char **argv, struct task *task, struct error *err)
{
    if (task_start(task, exec_scontrol, (void *)argv, err) < 0)
        return fail(err, "cannot run scontrol: %s", err->text);
    if (!task_await(task, clock_now() + SCONTROL_TIMEOUT))
        return fail(err, "scontrol does not answer");
    int status = task_finish(task);
    const char *output = text_view(&task->output);
    if (WIFEXITED(status) && WEXITSTATUS(status) == STATUS_NOT_FOUND)
        return fail(err, "there is no scontrol here that runs");
    return status ? fail(err, "scontrol says: %.*s", (int)strcspn(output, "\n"), output) : 0;
}

/* key comes before the state in the answer. */
static enum slurm_state ask_state(char *what, char *name, const char *key, bool *is_preempted)
{
    struct task task = TASK_NONE;
    struct error unknown;
    bool known =
        run_scontrol((char *[]){"scontrol", "show", what, name, NULL}, &task, &unknown) == 0;
    const char *found = known ? strstr(text_view(&task.output), key) : NULL;
    const char *preemption = strstr(text_view(&task.output), " PreemptTime=");
    enum slurm_state state = !found                                        ? SLURM_UNKNOWN
                             : starts_with(found + strlen(key), "RUNNING") ? SLURM_RUNNING
                                                                           : SLURM_ENDING;

    *is_preempted = preemption && !starts_with(preemption, " PreemptTime=None");
    task_cancel(&task);
    return state;
}

static enum slurm_state ask_job_state(bool *is_preempted)
{
    struct error absent;
    char job[64];

    if (name_job(job, sizeof(job), &absent) < 0)
        return SLURM_ABSENT;
    return ask_state("job", job, "\n   JobState=", is_preempted);
}

enum slurm_state slurm_ask_job_state(void)
{
    bool is_preempted;

    return ask_job_state(&is_preempted);
}

enum slurm_state slurm_ask_step_state(void)
{
    char *namespace = getenv("PMIX_NAMESPACE");
    bool is_preempted = false;

    if (!namespace || !starts_with(namespace, SLURM_NAMESPACE))
        return SLURM_ABSENT;
    enum slurm_state state = ask_job_state(&is_preempted);
    if (state != SLURM_RUNNING || is_preempted)
        return is_preempted ? SLURM_ENDING : state;
    /* A step's own time limit shows only here. The namespace ends in JOB.STEP. */
    return ask_state("step", namespace + strlen(SLURM_NAMESPACE), "\n   State=", &is_preempted);
}

int slurm_requeue_job(struct error *err)
{
    struct task task = TASK_NONE;
    char job[64];
    int result = name_job(job, sizeof(job), err);

    if (result == 0)
        result = run_scontrol((char *[]){"scontrol", "requeue", job, NULL}, &task, err);
    task_cancel(&task);
    return result;
}
