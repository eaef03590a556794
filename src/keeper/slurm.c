#include "keeper/slurm.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proc/task.h"
#include "proto/job.h"
#include "util/number.h"

enum { SCONTROL_TIMEOUT = 20 * SECOND };

/* An array's own id is also that of its last element, and would stand for all of them. */
int slurm_name_job(char *name, size_t size, struct error *err)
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
static int exec_command(void *argv, int output_fd)
{
    if (dup2(output_fd, STDOUT_FILENO) >= 0 && dup2(output_fd, STDERR_FILENO) >= 0 &&
        unsetenv("SLURM_TIME_FORMAT") == 0)
        execvp(*(char **)argv, argv);
    return STATUS_NOT_FOUND;
}

/* Call task_cancel also after a failure. */
static int run_task(char **argv, int64_t timeout, struct task *task, struct error *err)
{
    if (task_start(task, exec_command, (void *)argv, err) < 0)
        return fail(err, "cannot run %s: %s", argv[0], err->text);
    if (!task_await(task, clock_now() + timeout))
        return fail_with(err, STATUS_DEADLINE, "%s does not answer", argv[0]);
    int status = task_finish(task);
    const char *output = text_view(&task->output);
    if (WIFEXITED(status) && WEXITSTATUS(status) == STATUS_NOT_FOUND)
        return fail_with(err, STATUS_NOT_FOUND, "there is no %s here that runs", argv[0]);
    return status ? fail(err, "%s says: %.*s", argv[0], (int)strcspn(output, "\n"), output) : 0;
}

static int run_within(char **argv, int64_t timeout, struct text *output, struct error *err)
{
    struct task task = TASK_NONE;
    int result = run_task(argv, timeout, &task, err);

    if (result == 0 && output)
        text_add(output, "%s", text_view(&task.output));
    task_cancel(&task);
    return result;
}

int slurm_run(char **argv, struct text *output, struct error *err)
{
    return run_within(argv, SCONTROL_TIMEOUT, output, err);
}

/* What "scontrol show" prints, or nothing if it fails. The caller frees it. */
static struct text show(const char *kind, const char *name)
{
    struct text shown = {0};
    struct error unknown;

    (void)slurm_run((char *[]){"scontrol", "show", (char *)kind, (char *)name, NULL}, &shown,
                    &unknown);
    return shown;
}

/* What follows key, or "". */
static const char *value_of(const char *shown, const char *key)
{
    const char *found = strstr(shown, key);

    return found ? found + strlen(key) : "";
}

/* Of [DAYS-]HH:MM:SS, or NEVER. */
static int64_t duration_of(const char *value)
{
    int64_t seconds = 0;

    if (!isdigit((unsigned char)*value))
        return NEVER;
    for (char *end;; value = end + 1) {
        seconds += strtol(value, &end, 10);
        if (*end != '-' && *end != ':')
            return seconds * SECOND;
        seconds *= *end == '-' ? 24 : 60;
    }
}

static bool is_running(const char *state)
{
    static const char *const states[] = {"RUNNING", "SUSPENDED", "STOPPED", "SIGNALING",
                                         "RESIZING"};

    for (size_t i = 0; i < COUNT_OF(states); i++) {
        if (starts_with(state, states[i]))
            return true;
    }
    return false;
}

/* A preemption by suspension leaves its time behind, and does not end the job. */
static bool is_preempted(const char *shown)
{
    const char *preempted = value_of(shown, " PreemptTime=");
    const char *suspended = value_of(shown, " SuspendTime=");

    return isdigit((unsigned char)*preempted) &&
           (!isdigit((unsigned char)*suspended) ||
            strncmp(preempted, suspended, strlen("2000-01-01T00:00:00")) > 0);
}

struct slurm_answer slurm_parse_job(const char *shown, long restarts)
{
    /* Before this comes the job's name, which may be anything. */
    const char *state = value_of(shown, "\n   JobState=");
    const char *reason = value_of(state, " Reason=");
    int64_t limit = duration_of(value_of(state, " TimeLimit="));
    int64_t used = duration_of(value_of(state, " RunTime="));
    struct slurm_answer answer = {.job = !*state             ? SLURM_UNKNOWN
                                         : is_running(state) ? SLURM_RUNNING
                                                             : SLURM_ENDING,
                                  .time_left =
                                      limit == NEVER || used == NEVER ? NEVER : limit - used};

    if (answer.job == SLURM_ENDING) {
        answer.is_requeued = strtol(value_of(state, " Restarts="), NULL, 10) > later(restarts, 0);
        answer.batch_signal = (int)strtol(value_of(state, " ExitCode=0:"), NULL, 10);
    }
    if (is_preempted(state))
        answer.cause = CAUSE_PREEMPTION;
    else if (answer.job != SLURM_ENDING)
        answer.cause = CAUSE_UNKNOWN;
    else if (starts_with(reason, "TimeLimit") || starts_with(state, "TIMEOUT"))
        answer.cause = CAUSE_TIME_LIMIT;
    else if (answer.is_requeued)
        answer.cause = CAUSE_REQUEUE;
    else
        answer.cause = starts_with(reason, "None") || starts_with(state, "CANCELLED")
                           ? CAUSE_CANCELLATION
                           : CAUSE_SIGNAL;
    return answer;
}

/* Once Slurm has requeued a job, only squeue shows whether it was for a preemption. */
static void ask_why_requeued(char *job, struct slurm_answer *answer)
{
    char *argv[] = {"squeue", "--noheader", "--states=all", "--Format=PreemptTime", "--jobs",
                    job,      NULL};
    struct text time = {0};
    struct error unknown;

    if (slurm_run(argv, &time, &unknown) == 0 && isdigit((unsigned char)*text_view(&time)))
        answer->cause = CAUSE_PREEMPTION;
    text_free(&time);
}

/* A step's own time limit shows only here. */
static void ask_of_step(char *step, struct slurm_answer *answer)
{
    struct text shown = show("step", step);
    const char *state = value_of(text_view(&shown), "\n   State=");

    answer->step = !*state ? SLURM_UNKNOWN : is_running(state) ? SLURM_RUNNING : SLURM_ENDING;
    if (answer->step == SLURM_ENDING)
        answer->cause = starts_with(state, "TIMEOUT") ? CAUSE_TIME_LIMIT : CAUSE_CANCELLATION;
    text_free(&shown);
}

struct slurm_answer slurm_ask(void)
{
    char *namespace = getenv("PMIX_NAMESPACE");
    struct error unknown;
    long restarts = 0;
    char job[64], step[128];

    if (slurm_name_job(job, sizeof(job), &unknown) < 0)
        return (struct slurm_answer){SLURM_ABSENT, SLURM_ABSENT, .time_left = NEVER};
    (void)parse_number(getenv("SLURM_RESTART_COUNT"), 0, LONG_MAX, &restarts);
    struct text shown = show("job", job);
    struct slurm_answer answer = slurm_parse_job(text_view(&shown), restarts);
    text_free(&shown);
    answer.step = answer.cause == CAUSE_PREEMPTION ? SLURM_ENDING : answer.job;
    if (answer.cause == CAUSE_REQUEUE)
        ask_why_requeued(job, &answer);
    bool has_pmix = namespace && starts_with(namespace, SLURM_NAMESPACE);
    long number = 0;
    /* The namespace ends in JOB.STEP, also for a heterogeneous step. */
    bool in_step =
        has_pmix ? format_into(step, sizeof(step), "%s", namespace + strlen(SLURM_NAMESPACE))
                 : parse_number(getenv("SLURM_STEP_ID"), 0, FIRST_SPECIAL_STEP - 1, &number) &&
                       format_into(step, sizeof(step), "%s.%ld", job, number);
    if (in_step && answer.step == SLURM_RUNNING)
        ask_of_step(step, &answer);
    answer.step = has_pmix ? answer.step : SLURM_ABSENT;
    return answer;
}

bool slurm_ask_address(const char *node, char address[HOST_MAX])
{
    struct text shown = show("node", node);
    const char *value = value_of(text_view(&shown), " NodeAddr=");
    bool known =
        *value && format_into(address, HOST_MAX, "%.*s", (int)strcspn(value, " \n"), value);

    text_free(&shown);
    return known;
}

int slurm_list_steps(const char *job, int64_t timeout, struct strlist *lines, struct error *err)
{
    struct text output = {0};
    char user[32], jobs[JOB_NAME_MAX];
    char *argv[] = {"squeue",  "--noheader", "--all",           "--format=%i %N",
                    "--steps", user,         job ? jobs : NULL, NULL};

    (void)format_into(user, sizeof(user), "--user=%ld", (long)geteuid());
    (void)format_into(jobs, sizeof(jobs), "--jobs=%s", job ? job : "");
    int result = run_within(argv, timeout, &output, err);
    if (output.length)
        strlist_add_split(lines, output.data, '\n');
    if (result < 0 && strstr(err->text, "Invalid job id"))
        result = err->status = 0;
    text_free(&output);
    return result;
}

void slurm_end_step(const char *step)
{
    struct error ignored;

    (void)slurm_run((char *[]){"scancel", "--signal=TERM", (char *)step, NULL}, NULL, &ignored);
}

int slurm_requeue_job(struct error *err)
{
    char job[64];

    if (slurm_name_job(job, sizeof(job), err) < 0)
        return -1;
    return slurm_run((char *[]){"scontrol", "requeue", job, NULL}, NULL, err);
}
