#include "failover/slurm_job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/node_list.h"
#include "keeper/slurm.h"
#include "proc/process.h"

enum { NAME_MAX_LENGTH = 64 };

/* Runs the command, with the job's name in place of its word "JOB". */
static int run_for_job(char **argv, struct text *output, struct error *err)
{
    char job[NAME_MAX_LENGTH];

    if (slurm_name_job(job, sizeof(job), err) < 0)
        return -1;
    for (char **word = argv; *word; word++)
        *word = strcmp(*word, "JOB") == 0 ? job : *word;
    return slurm_run(argv, output, err);
}

void slurm_job_show(struct text *shown)
{
    struct error unknown;

    (void)run_for_job((char *[]){"scontrol", "show", "job", "JOB", NULL}, shown, &unknown);
}

struct slurm_job slurm_job_parse(const char *shown, long restarts)
{
    static const char key[] = "\n   NodeList=";
    /* Before this comes the job's name, which may be anything. */
    const char *fields = strstr(shown, "\n   JobState=");
    const char *list = fields ? strstr(fields, key) : NULL;
    struct slurm_job job = {slurm_parse_job(shown, restarts).job,
                            .is_batch = fields && strstr(fields, " BatchFlag=") &&
                                        !strstr(fields, " BatchFlag=0")};
    struct text names = {0};

    if (list)
        text_add(&names, "%.*s", (int)strcspn(list + strlen(key), " \n"), list + strlen(key));
    if (job.state != SLURM_RUNNING || !node_list_expand(text_view(&names), &job.nodes))
        strlist_free(&job.nodes);
    text_free(&names);
    return job;
}

static bool is_on(const char *value)
{
    return value && strcasecmp(value, "off") != 0 && strcasecmp(value, "no") != 0;
}

static bool is_no_kill(const char *word)
{
    return strcmp(word, "-k") == 0 || strcmp(word, "--no-kill") == 0 ||
           (starts_with(word, "--no-kill=") && is_on(word + strlen("--no-kill=")));
}

bool slurm_job_text_has_no_kill(const char *text, const char *prefix)
{
    struct strlist lines = {0};
    bool has = false;

    strlist_add_split(&lines, text, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        char *rest = starts_with(lines.items[i], prefix) ? lines.items[i] + strlen(prefix) : NULL;
        for (const char *word; (word = strsep(&rest, " \t\r")) && *word != '#';)
            has |= is_no_kill(word);
    }
    strlist_free(&lines);
    return has;
}

static bool has_salloc_no_kill(void)
{
    struct process process = {.parent = getppid()};
    struct strlist words = {0};
    bool has = is_on(getenv("SALLOC_NO_KILL"));

    while (!words.count && process.parent > 0 && process_find(process.parent, &process)) {
        if (strcmp(process.name, "salloc") == 0)
            process_read_command(process.pid, &words);
    }
    for (size_t i = 0; i < words.count; i++)
        has |= is_no_kill(words.items[i]);
    strlist_free(&words);
    return has;
}

static bool output_has_no_kill(char **argv, const char *prefix)
{
    struct text output = {0};
    struct error unknown;
    bool has = run_for_job(argv, &output, &unknown) == 0 &&
               slurm_job_text_has_no_kill(text_view(&output), prefix);

    text_free(&output);
    return has;
}

bool slurm_job_has_no_kill(const char *shown, bool is_batch)
{
    if (slurm_job_text_has_no_kill(shown, "   SubmitLine="))
        return true;
    if (!is_batch)
        return has_salloc_no_kill();
    return is_on(getenv("SBATCH_NO_KILL")) ||
           output_has_no_kill((char *[]){"scontrol", "write", "batch_script", "JOB", "-", NULL},
                              "#SBATCH") ||
           output_has_no_kill((char *[]){"sacct", "--allocations", "--noheader", "--parsable2",
                                         "--format=SubmitLine", "--jobs", "JOB", NULL},
                              "");
}

int slurm_job_has_later_guard(long step, struct error *err)
{
    struct text output = {0};
    struct strlist lines = {0};
    int result = run_for_job(
        (char *[]){"squeue", "--noheader", "--format=%i %j", "--jobs", "JOB", "--steps", NULL},
        &output, err);

    strlist_add_split(&lines, output.data, '\n');
    for (size_t i = 0; result == 0 && i < lines.count; i++) {
        const char *dot = strchr(lines.items[i], '.');
        result = dot && ends_with(dot, " " GUARD_NAME) && strtol(dot + 1, NULL, 10) > step;
    }
    strlist_free(&lines);
    text_free(&output);
    return result;
}

int slurm_job_cancel(struct error *err)
{
    struct text output = {0};
    int result = run_for_job((char *[]){"scancel", "JOB", NULL}, &output, err);

    text_free(&output);
    return result;
}
