/* rankup-status: shows how the user's watched jobs stand. */
#include "config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "status/query.h"
#include "status/screen.h"
#include "util/file.h"
#include "util/log.h"
#include "util/memory.h"

enum { JOB_LENGTH_MAX = 64 };

static const char help[] =
    "Usage: rankup-status [OPTION]... [JOB[.STEP]]\n"
    "Show how a watched job of yours stands, or all of them, without disturbing it.\n\n"
    "  --stacks     add the ranks' Python stacks, equal ones together\n"
    "  --json       print each job's report, with what the probes see\n"
    "  -h, --help   print this text\n"
    "  --version    print the version\n\n"
    "Exit status: 0; 124 if a job does not answer; 125 if there is no such job, or on misuse.\n";

struct request {
    char *wanted; /* or NULL */
    bool with_stacks, as_json;
    const char *fixed_answer;
};

static int parse_job(char *word, struct request *request, struct error *err)
{
    char *job = word + strspn(word, " \t");
    size_t length = strspn(job, "0123456789_+");

    job[strcspn(job, " \t\r\n")] = '\0';
    if (strcasecmp(job + length, ".batch") == 0)
        length += strlen(memcpy(job + length, ".batch", sizeof(".batch")));
    else if (job[length] == '.' && job[length + 1])
        length += 1 + strspn(job + length + 1, "0123456789");
    if (job[0] < '0' || job[0] > '9' || job[length] || length > JOB_LENGTH_MAX)
        return fail(err, "'%s' is no job; give one such as 1234, 1234.0 or 1234_7", word);
    if (request->wanted)
        return fail(err, "give one job, or none for all");
    request->wanted = job;
    return 0;
}

static int parse_arguments(char **words, struct request *request, struct error *err)
{
    for (; *words; words++) {
        if (strcasecmp(*words, "--stacks") == 0)
            request->with_stacks = true;
        else if (strcasecmp(*words, "--json") == 0)
            request->as_json = true;
        else if (strcasecmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0)
            request->fixed_answer = help;
        else if (strcasecmp(*words, "--version") == 0)
            request->fixed_answer = "rankup-status " PACKAGE_VERSION "\n";
        else if (**words == '-')
            return fail(err, "unknown option '%s'; see rankup-status --help", *words);
        else if (parse_job(*words, request, err) < 0)
            return -1;
    }
    return 0;
}

static void add_report(const json_t *report, const struct request *request, struct text *out)
{
    struct text screen = {0};

    if (request->as_json) {
        char *dumped = must_have(json_dumps(report, JSON_INDENT(1) | JSON_REAL_PRECISION(12)));
        text_add(out, "%s\n", dumped);
        free(dumped);
        return;
    }
    screen_describe(report, request->with_stacks, &screen);
    size_t size = 4 * screen.length + 1;
    char *printable = allocate(size, 1);
    copy_printable(printable, size, screen.data);
    text_add(out, "%s%s", out->length ? "\n" : "", printable);
    free(printable);
    text_free(&screen);
}

static int show_jobs(const struct request *request, struct text *out)
{
    json_t *reports = json_array();
    struct strlist problems = {0};

    query_jobs(request->wanted, reports, &problems);
    for (size_t i = 0; i < json_array_size(reports); i++)
        add_report(json_array_get(reports, i), request, out);
    for (size_t i = 0; i < problems.count; i++)
        log_message("%s", problems.items[i]);
    int status = problems.count                    ? STATUS_DEADLINE
                 : !out->length && request->wanted ? STATUS_FAILED
                                                   : 0;
    if (!problems.count && !out->length)
        log_message(
            "no watched job%s%s of yours is running; rankup watches a job with --watch or -n",
            request->wanted ? " " : "", request->wanted ? request->wanted : "");
    strlist_free(&problems);
    json_decref(reports);
    return status;
}

int main(int argc, char **argv)
{
    struct request request = {0};
    struct text out = {0};
    struct error err;
    int status = 0;

    memory_take_over_jansson();
    json_object_seed(0);
    if (parse_arguments(argv + (argc > 0), &request, &err) < 0) {
        log_message("%s", err.text);
        return err.status;
    }
    if (request.fixed_answer)
        text_add(&out, "%s", request.fixed_answer);
    else
        status = show_jobs(&request, &out);
    if (fd_write_all(STDOUT_FILENO, text_view(&out), out.length) < 0) {
        log_message("cannot write to stdout: %s", strerror(errno));
        status = STATUS_FAILED;
    }
    /* No exit handlers: a thread may be stuck in the resolver. */
    _exit(status);
}
