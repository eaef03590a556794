#include "failover/request.h"

#include "config.h"

#include <string.h>
#include <strings.h>

#include "bootstrap/node_list.h"
#include "util/number.h"
#include "util/text.h"

#define USAGE                                                                                      \
    "rankup-failover [OPTION]... srun [SRUN-OPTION]... rankup [OPTION]... COMMAND [ARG]..."

static const char help[] =
    "Usage: " USAGE "\n"
    "Run a step on all of a job's nodes but the spares, and again on others when one fails.\n"
    "The job needs sbatch --no-kill.\n\n"
    "      --spare-nodes N   keep N of the job's nodes in reserve (1, or 0 with --min-nodes)\n"
    "      --min-nodes N     when no spare is left, go on with fewer nodes, down to N\n"
    "  -h, --help            print this help\n"
    "      --version         print the version\n\n"
    "Exit status: the last step's; 124 if a node is lost for good; 125 on misuse.\n";

static bool is_option(const char *word, const char *name)
{
    size_t length = strlen(name);

    return strncasecmp(word, name, length) == 0 && (!word[length] || word[length] == '=');
}

/* Steps past the value, if that is a word of its own. */
static int take_count(char *const **at, long least, int *count, struct error *err)
{
    const char *word = **at, *equals = strchr(word, '=');
    const char *value = equals ? equals + 1 : (*at)[1] ? *++*at : "";
    long number;

    if (!parse_number(value, least, NODE_LIST_MAX, &number))
        return fail(err, "%.*s takes a number from %ld to %d, not '%s'", (int)strcspn(word, "="),
                    word, least, NODE_LIST_MAX, value);
    *count = (int)number;
    return 0;
}

/* Whether an option of srun's would choose the nodes, or a number of tasks that does not follow. */
static bool sets_size(const char *word)
{
    static const char *const names[] = {"--nodes",   "--ntasks",   "--nodelist",
                                        "--exclude", "--nodefile", "--relative"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (is_option(word, names[i]))
            return true;
    }
    return strcmp(word, ":") == 0 || (word[0] == '-' && word[1] && strchr("NnwxFr", word[1]));
}

/* A word after an option may be its value. Two in a row without a dash have begun the command. */
static int check_srun(char *const *words, struct error *err)
{
    if (!words[0] || strcmp(base_name(words[0]), "srun") != 0)
        return fail(err, "the command must be srun, not '%s'; the usage is: " USAGE,
                    words[0] ? words[0] : "");
    for (words++; *words && !starts_with(base_name(*words), "rankup"); words++) {
        const char *last = words[-1];
        bool may_be_value = last[0] == '-' && !strchr(last, '=') && strcmp(last, "-K") != 0;
        if (sets_size(*words))
            return fail(err,
                        "srun's '%s' would fix the step's nodes or size, which rankup-failover "
                        "chooses; leave it out, and use --ntasks-per-node",
                        *words);
        if (**words != '-' && !may_be_value)
            break;
    }
    return 0;
}

int request_parse(char *const *words, struct request *request, struct error *err)
{
    int result = 0;

    *request = (struct request){.spare_nodes = -1};
    for (; result == 0 && *words && **words == '-' && strcmp(*words, "--") != 0; words++) {
        if (is_option(*words, "--spare-nodes"))
            result = take_count(&words, 0, &request->spare_nodes, err);
        else if (is_option(*words, "--min-nodes"))
            result = take_count(&words, 1, &request->min_nodes, err);
        else if (strcasecmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0)
            request->fixed_answer = help;
        else if (strcasecmp(*words, "--version") == 0)
            request->fixed_answer = "rankup-failover " PACKAGE_VERSION "\n";
        else
            result = fail(err,
                          "unknown option '%s'; see rankup-failover --help, and put rankup's own "
                          "options after rankup",
                          *words);
    }
    if (result < 0 || request->fixed_answer)
        return result;
    if (request->spare_nodes < 0)
        request->spare_nodes = !request->min_nodes;
    request->srun = words + (*words && strcmp(*words, "--") == 0);
    return check_srun(request->srun, err);
}
