#include "keeper/slurm.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bootstrap/pmix_client.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

enum { SCONTROL_TIMEOUT = 20 * SECOND, OUTPUT_MAX = 1 << 16 };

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

/* The keeper has no threads, and its signals stay blocked: Slurm's TERM must not cut this short. */
static int run_scontrol(char *const *argv, struct text *output, struct error *err)
{
    int64_t deadline = clock_now() + SCONTROL_TIMEOUT;
    int ends[2] = {-1, -1}, status = 0;
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    char block[4096];
    ssize_t got = -1;

    if (pid == 0) {
        if (dup2(ends[1], STDOUT_FILENO) >= 0 && dup2(ends[1], STDERR_FILENO) >= 0)
            execvp(argv[0], argv);
        _exit(STATUS_NOT_FOUND);
    }
    fd_close(&ends[1]);
    while (pid > 0 && output->length < OUTPUT_MAX && poll_one(ends[0], POLLIN, deadline, err) > 0 &&
           (got = read(ends[0], block, sizeof(block))) > 0)
        text_add_bytes(output, block, (size_t)got);
    fd_close(&ends[0]);
    if (pid > 0 && got != 0)
        (void)kill(pid, SIGKILL);
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return fail(err, "cannot run scontrol: %s", strerror(errno));
    if (got != 0)
        return fail(err, "scontrol does not answer");
    if (WIFEXITED(status) && WEXITSTATUS(status) == STATUS_NOT_FOUND)
        return fail(err, "there is no scontrol here that runs");
    if (status != 0)
        return fail(err, "scontrol says: %.*s", (int)strcspn(text_view(output), "\n"),
                    text_view(output));
    return 0;
}

/* key comes before the state in the answer. */
static enum slurm_state ask_state(char *what, char *name, const char *key, bool *is_preempted)
{
    struct text output = {0};
    struct error unknown;
    bool known =
        run_scontrol((char *[]){"scontrol", "show", what, name, NULL}, &output, &unknown) == 0;
    const char *found = known ? strstr(text_view(&output), key) : NULL;
    const char *preemption = strstr(text_view(&output), " PreemptTime=");
    enum slurm_state state = !found                                        ? SLURM_UNKNOWN
                             : starts_with(found + strlen(key), "RUNNING") ? SLURM_RUNNING
                                                                           : SLURM_ENDING;

    *is_preempted = preemption && !starts_with(preemption, " PreemptTime=None");
    text_free(&output);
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
    struct text output = {0};
    char job[64];
    int result = name_job(job, sizeof(job), err);

    if (result == 0)
        result = run_scontrol((char *[]){"scontrol", "requeue", job, NULL}, &output, err);
    text_free(&output);
    return result;
}
