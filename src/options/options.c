#include "options/options.h"

#include <ctype.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "net/address.h"
#include "net/port.h"
#include "proto/job.h"
#include "util/clock.h"
#include "util/compare.h"
#include "util/number.h"
#include "util/signals.h"

enum { THREADS_MAX = 65536, GPUS_PER_RANK_MAX = 256, HELP_COLUMN = 38 };

/* The kinds up to KIND_EXPLAIN are switches: they need no value, and have a --no- form. */
enum kind {
    KIND_FLAG,
    KIND_ANSWER,
    KIND_VERBOSITY,
    KIND_EXPLAIN,
    KIND_COUNT,  /* from 1 */
    KIND_NUMBER, /* from 0 */
    KIND_SEED,
    KIND_SIGNALS,
    KIND_RANKS,
    KIND_DURATION,
    KIND_CHOICE,
    KIND_TEXT,
    KIND_INTERFACE,
    KIND_NCCL,
    KIND_ENV,
    KIND_UNSET,
};

struct option {
    const char *name;
    char letter;
    enum kind kind;
    size_t offset;
    const char *value; /* as --help shows it; choices are split by |, in the order of their enum */
    long limit;        /* the largest count, the shortest duration, or the verbosity to set */
    const char *help;
};

#define AT(field) offsetof(struct options, field)

static const struct option table[] = {
    {"local-ranks", 'n', KIND_COUNT, AT(local_ranks), "N|auto", LOCAL_RANKS_MAX,
     "start N ranks here; auto: one for each GPU"},
    {"per-node", 0, KIND_ANSWER, AT(per_node), NULL, 0, "COMMAND is a launcher, one task a node"},
    {"bind", 0, KIND_CHOICE, AT(place.bind), "auto|near|none", 0, "which cores a rank gets"},
    {"membind", 0, KIND_CHOICE, AT(place.membind), "preferred|strict|none", 0,
     "memory policy on the GPU's NUMA node"},
    {"visible-gpus", 0, KIND_CHOICE, AT(place.visible), "all|own|none", 0,
     "which GPUs a rank sees"},
    {"gpus-per-rank", 0, KIND_COUNT, AT(place.gpus_per_rank), "N|auto", GPUS_PER_RANK_MAX,
     "give each rank a block of GPUs"},
    {"share-gpus", 0, KIND_FLAG, AT(place.share_gpus), NULL, 0, "allow more ranks than GPUs"},
    {"threads", 0, KIND_COUNT, AT(threads), "N|cores", THREADS_MAX, "set OMP_NUM_THREADS"},
    {"bind-only", 0, KIND_FLAG, AT(place.bind_only), NULL, 0,
     "bind cores and memory, and nothing else"},
    {"topology", 0, KIND_TEXT, AT(place.topology), "FILE", 0, "plan from this hwloc XML"},
    {"explain", 0, KIND_EXPLAIN, AT(explain), "text|json|svg", 0, "print the plan and run nothing"},
    {"cpus", 0, KIND_TEXT, AT(place.cpus), "LIST", 0, "with --explain: plan for these CPUs"},
    {"interface", 0, KIND_INTERFACE, AT(interface), "NAME|CIDR", 0, "the network to meet on"},
    {"port", 0, KIND_COUNT, AT(port), "N", MASTER_PORT_MAX, "MASTER_PORT (a free one)"},
    {"store", 0, KIND_CHOICE, AT(store), "engine|rankup", 0, "who serves PyTorch's store"},
    {"auth", 0, KIND_CHOICE, AT(auth), "auto|munge|none", 0,
     "how nodes prove their user without PMIx"},
    {"loopback", 0, KIND_FLAG, AT(loopback), NULL, 0, "MASTER_PORT answers at 127.0.0.1 too"},
    {"nccl", 0, KIND_NCCL, AT(nccl), "auto|on|off|PATH", 0, "whether to make an NCCL id"},
    {"start-timeout", 0, KIND_DURATION, AT(start_timeout), "DURATION", 1,
     "how long to wait for all ranks (4m)"},
    {"check", 0, KIND_FLAG, AT(check), NULL, 0, "test the nodes and GPUs first"},
    {"seed", 0, KIND_SEED, AT(seed), "N|random", UINT32_MAX, "one seed for all ranks"},
    {"resume", 0, KIND_TEXT, AT(resume), "GLOB", 0, "the last match becomes %{resume}"},
    {"resume-marker", 0, KIND_TEXT, AT(resume_marker), "NAME", 0,
     "only folders that hold this file match"},
    {"watch", 0, KIND_FLAG, AT(watch.on), NULL, 0, "end a failed job, and name the cause"},
    {"grace", 0, KIND_DURATION, AT(grace), "DURATION", 0, "from TERM to KILL (30s)"},
    {"restarts", 0, KIND_NUMBER, AT(watch.restarts), "N", RESTARTS_MAX,
     "start a failed job again, N times at most"},
    {"standby", 0, KIND_FLAG, AT(watch.standby), NULL, 0,
     "keep Python's imports ready for a restart"},
    {"hang-timeout", 0, KIND_DURATION, AT(watch.hang_timeout), "DURATION", 0,
     "fail when all ranks are silent this long"},
    {"stall-timeout", 0, KIND_DURATION, AT(watch.stall_timeout), "DURATION", 0,
     "fail when ranks wait in a collective this long"},
    {"probe", 0, KIND_FLAG, AT(probe), NULL, 0, "look into Python engines when watching (on)"},
    {"requeue-on", 0, KIND_SIGNALS, AT(watch.requeue_signals), "SIGNAL,...", 0,
     "requeue the job after such a warning"},
    {"checkpoint-timeout", 0, KIND_DURATION, AT(watch.checkpoint_timeout), "DURATION", 1,
     "the time for a save (2m)"},
    {"link-timeout", 0, KIND_DURATION, AT(watch.link_timeout), "DURATION", 1,
     "when a cut-off node counts as lost (1m)"},
    {"report", 0, KIND_TEXT, AT(watch.report), "FILE", 0, "write the job's outcome as JSON"},
    {"log-dir", 0, KIND_TEXT, AT(watch.log_dir), "DIR", 0, "keep each rank's output here too"},
    {"tag", 0, KIND_FLAG, AT(watch.tag), NULL, 0, "prefix lines with [host:rank/world]"},
    {"show-ranks", 0, KIND_RANKS, AT(watch.show_ranks), "LIST|all", 0,
     "show only these ranks' output"},
    {"env", 0, KIND_ENV, AT(env_edits), "NAME=VALUE", 0, "set a variable, after all others"},
    {"unset", 0, KIND_UNSET, AT(env_edits), "NAME", 0, "unset a variable, after all others"},
    {"strict", 0, KIND_FLAG, AT(strict), NULL, 0, "treat warnings as errors"},
    {"quiet", 'q', KIND_VERBOSITY, AT(verbosity), NULL, VERBOSITY_QUIET,
     "print only warnings and errors"},
    {"verbose", 'v', KIND_VERBOSITY, AT(verbosity), NULL, VERBOSITY_VERBOSE,
     "print each rank's placement"},
    {"help", 'h', KIND_FLAG, AT(help), NULL, 0, "print this help"},
    {"version", 0, KIND_FLAG, AT(version), NULL, 0, "print the version"},
};

void options_init(struct options *options)
{
    static char *const no_command[] = {NULL};

    *options = (struct options){.start_timeout = 4L * MINUTE,
                                .seed = SEED_NONE,
                                .grace = 30L * SECOND,
                                .probe = true,
                                .command = no_command};
}

static void stop_watching(struct watch_options *watch)
{
    free(watch->report);
    free(watch->log_dir);
    free(watch->show_ranks);
    *watch = (struct watch_options){0};
}

void options_free(struct options *options)
{
    stop_watching(&options->watch);
    free(options->resume);
    free(options->resume_marker);
    free(options->place.topology);
    free(options->place.cpus);
    free(options->interface);
    free(options->nccl);
    strlist_free(&options->env_edits);
    strlist_free(&options->notes);
    options_init(options);
}

static bool is_switch(const struct option *option)
{
    return option->kind <= KIND_EXPLAIN;
}

static int set_choice(const struct option *option, const char *value, int first, int *field,
                      struct error *err)
{
    int position = choice_position(option->value, value);

    if (position < 0)
        return fail(err, "--%s takes %s, not '%s'", option->name, option->value, value);
    *field = first + position;
    return 0;
}

_Static_assert((int)SEED_RANDOM == COUNT_AUTO, "both are what the word after a | stands for");

static int set_number(const struct option *option, const char *value, void *field,
                      struct error *err)
{
    const char *word = strchr(option->value, '|');
    long least = option->kind == KIND_COUNT, number = COUNT_AUTO;

    if ((!word || choice_position(word + 1, value) < 0) &&
        !parse_number(value, least, option->limit, &number))
        return fail(err, "--%s%s takes a number from %ld to %ld%s%s, not '%s'", option->name,
                    option->letter ? " (-n)" : "", least, option->limit, word ? " or " : "",
                    word ? word + 1 : "", value);
    if (option->kind == KIND_SEED)
        *(int64_t *)field = number;
    else
        *(int *)field = (int)number;
    return 0;
}

static int set_signals(const struct option *option, const char *value, unsigned *field,
                       struct error *err)
{
    struct strlist names = {0};

    strlist_add_split(&names, value, ',');
    int result = strlist_check(&names, err);
    *field = 0;
    for (size_t i = 0; result == 0 && i < names.count; i++) {
        int number = signal_parse(names.items[i]);
        if (signals_have(POSSIBLE_WARNINGS, number))
            *field |= SIGNAL_BIT(number);
        else
            result = fail(err,
                          "--%s takes USR1, USR2, TERM, INT, HUP, URG or XCPU, or a list such as "
                          "USR1,TERM, not '%s'",
                          option->name, value);
    }
    strlist_free(&names);
    return result;
}

static int set_text(const struct option *option, const char *value, char **field, struct error *err)
{
    if (!value[0])
        return fail(err, "--%s takes %s, not an empty string", option->name, option->value);
    free(*field);
    *field = allocated(strdup(value), err);
    return *field ? 0 : -1;
}

static int set_ranks(const struct option *option, const char *value, char **field,
                     struct error *err)
{
    if (choice_position("all", value) >= 0) {
        free(*field);
        *field = NULL;
        return 0;
    }
    if (list_has_number(value, 0) < 0)
        return fail(err, "--%s takes a list such as 0 or 0,4-7, or all, not '%s'", option->name,
                    value);
    return set_text(option, value, field, err);
}

static int set_nccl(const struct option *option, const char *value, char **field, struct error *err)
{
    static const char *const words[] = {"auto", "on", "off"};
    int position = choice_position("auto|on|off", value);

    if (position < 0 && !strchr(value, '/') && !strstr(value, ".so"))
        return fail(err, "--nccl takes auto, on, off or the path of a libnccl, not '%s'", value);
    return set_text(option, position < 0 ? value : words[position], field, err);
}

static int add_edit(const struct option *option, const char *value, struct strlist *edits,
                    struct error *err)
{
    size_t name_length = strcspn(value, "= \t\r\n");

    if (!name_length || value[name_length] != (option->kind == KIND_ENV ? '=' : '\0'))
        return fail(err, "--%s takes %s, not '%s'", option->name, option->value, value);
    strlist_add(edits, "%s", value);
    return strlist_check(edits, err);
}

/* value is NULL for a switch that has none. */
static int apply(struct options *options, const struct option *option, bool on, const char *value,
                 struct error *err)
{
    void *field = (char *)options + option->offset;
    int *number = field;
    int64_t duration;

    switch (option->kind) {
    case KIND_FLAG:
        *(bool *)field = on;
        return 0;
    case KIND_ANSWER:
        *number = on ? ANSWER_YES : ANSWER_NO;
        return 0;
    case KIND_VERBOSITY:
        if (on || *number == option->limit)
            *number = on ? (int)option->limit : VERBOSITY_NORMAL;
        return 0;
    case KIND_EXPLAIN:
        *number = on ? EXPLAIN_TEXT : EXPLAIN_NOTHING;
        return value ? set_choice(option, value, EXPLAIN_TEXT, number, err) : 0;
    case KIND_COUNT:
    case KIND_NUMBER:
    case KIND_SEED:
        return set_number(option, value, field, err);
    case KIND_SIGNALS:
        return set_signals(option, value, field, err);
    case KIND_RANKS:
        return set_ranks(option, value, field, err);
    case KIND_DURATION:
        if (!parse_duration(value, &duration) || duration < option->limit)
            return fail(err, "--%s takes a duration such as 90, 90s, 5m or 2h (%s 1000h), not '%s'",
                        option->name, option->limit ? "above 0, up to" : "up to", value);
        *(int64_t *)field = duration;
        return 0;
    case KIND_CHOICE:
        return set_choice(option, value, 0, number, err);
    case KIND_INTERFACE:
        if (!address_pattern_is_valid(value))
            return fail(err,
                        "--interface takes a name such as ib0 or a block such as "
                        "10.1.0.0/16, not '%s'",
                        value);
        return set_text(option, value, field, err);
    case KIND_TEXT:
        return set_text(option, value, field, err);
    case KIND_NCCL:
        return set_nccl(option, value, field, err);
    case KIND_ENV:
    case KIND_UNSET:
        break;
    }
    return add_edit(option, value, field, err);
}

static int refuse_unknown(const char *word, const char *name, struct error *err)
{
    const char *nearest = NULL;
    bool negated = starts_with(name, "no-");
    size_t nearest_distance = strlen(name) / 3 + 2;

    for (size_t i = 0; i < COUNT_OF(table); i++) {
        const char *stem = negated ? name + strlen("no-") : name;
        bool abbreviated = strlen(stem) >= 3 && strstr(table[i].name, stem);
        size_t distance = abbreviated ? 1 : edit_distance(stem, table[i].name);
        if (distance < nearest_distance) {
            nearest_distance = distance;
            nearest = table[i].name;
        }
    }
    for (size_t i = 0; i < COUNT_OF(table); i++)
        negated &= table[i].name != nearest || is_switch(&table[i]);
    /* What people bring from torchrun and mpirun. */
    if (starts_with(name, "nproc") || strcmp(name, "np") == 0)
        nearest = "local-ranks";
    int length = (int)strcspn(word, "=");
    if (nearest)
        return fail(err, "unknown option '%.*s'; did you mean '--%s%s'?", length, word,
                    negated ? "no-" : "", nearest);
    return fail(err,
                "unknown option '%.*s'; see rankup --help, and put COMMAND's own options "
                "after COMMAND",
                length, word);
}

/* Finds the option of one word, with its polarity and any value that is attached. */
static const struct option *look_up(const char *word, bool *on, const char **value,
                                    struct error *err)
{
    const char *start = word + (word[1] == '-' ? 2 : 1);
    size_t length = strcspn(start, "=");
    char name[EDIT_LENGTH_MAX] = "";

    for (size_t i = 0; i < length && i + 1 < sizeof(name); i++)
        name[i] = (char)tolower((unsigned char)start[i]);
    *value = start[length] ? start + length + 1 : NULL;
    for (const struct option *option = table; option < table + COUNT_OF(table); option++) {
        *on = true;
        if (word[1] != '-') {
            bool attached = start[0] && start[1] && start[1] != '=';
            if (!option->letter || start[0] != option->letter ||
                (attached && (is_switch(option) || strcmp(name, "np") == 0)))
                continue;
            *value = attached ? start + 1 : *value;
            return option;
        }
        *on = !is_switch(option) || !starts_with(name, "no-");
        if (strcmp(*on ? name : name + strlen("no-"), option->name) == 0)
            return option;
    }
    (void)refuse_unknown(word, name, err);
    return NULL;
}

int options_parse(struct options *options, char *const *words, struct error *err)
{
    int used = 0;

    while (words[used] && words[used][0] == '-' && words[used][1]) {
        const char *word = words[used++];
        const char *value;
        bool on;
        if (strcmp(word, "--") == 0)
            break;
        const struct option *option = look_up(word, &on, &value, err);
        if (!option)
            return -1;
        if (is_switch(option) && value && !(on && option->value))
            return fail(err, "--%s%s takes no value; its opposite is --%s%s", on ? "" : "no-",
                        option->name, on ? "no-" : "", option->name);
        if (!is_switch(option) && !value) {
            if (!words[used] || starts_with(words[used], "--"))
                return fail(err, "%s needs a value: %s", word, option->value);
            value = words[used++];
        }
        if (apply(options, option, on, value, err) < 0)
            return -1;
        if (on && option->offset >= AT(watch) &&
            option->offset < AT(watch) + sizeof(options->watch))
            options->watch.on = true;
        else if (option->offset == AT(watch.on))
            stop_watching(&options->watch);
    }
    return used;
}

int options_check(const struct options *options, struct error *err)
{
    const char *first = options->command[0];

    if (options->place.cpus && !options->explain)
        return fail(err, "--cpus only goes with --explain; to limit a real run, use srun "
                         "--cpus-per-task or taskset");
    if (options->explain && first && choice_position("text|json|svg", first) >= 0)
        return fail(err, "the format of --explain needs an equals sign: --explain=%s", first);
    if (options->resume_marker && !options->resume)
        return fail(err, "--resume-marker only goes with --resume; add --resume GLOB");
    if (options->watch.stall_timeout && !options->probe)
        return fail(err, "--stall-timeout needs the probe; leave out --no-probe, or give "
                         "--stall-timeout 0");
    if (options->watch.standby && !options->probe)
        return fail(err, "--standby needs the probe; leave out --no-probe, or give --no-standby");
    if (options->watch.standby && !options->watch.restarts && !options->torchrun)
        return fail(err, "--standby only goes with --restarts; add --restarts N");
    if (!first && !options->explain && !options->check)
        return fail(err, "no command given; the usage is: rankup [OPTION]... COMMAND [ARG]...");
    return 0;
}

bool options_watch(const struct options *options)
{
    return (options->watch.on || options->local_ranks) && !options->explain &&
           !options->place.bind_only;
}

static void list_text(struct strlist *list, const char *name, const char *value)
{
    if (value)
        strlist_add(list, "--%s %s", name, value);
}

static void list_switch(struct strlist *list, const char *name, bool on)
{
    if (on)
        strlist_add(list, "--%s", name);
}

void options_list_shared(const struct options *options, struct strlist *list)
{
    const struct watch_options *watch = &options->watch;

    list_switch(list, "explain", options->explain);
    list_switch(list, "check", options->check);
    list_switch(list, "loopback", options->loopback);
    list_switch(list, "watch", options_watch(options));
    list_text(list, "store", options->store == STORE_RANKUP ? "rankup" : NULL);
    list_text(list, "resume", options->resume);
    list_text(list, "resume-marker", options->resume_marker);
    list_text(list, "seed", options->seed == SEED_RANDOM ? "random" : NULL);
    if (options->seed >= 0)
        strlist_add(list, "--seed %lld", (long long)options->seed);
    if (options->port)
        strlist_add(list, "--port %d", options->port);
    if (!options_watch(options))
        return;
    strlist_add(list, "--restarts %d", watch->restarts);
    list_text(list, "grace", format_duration(options->grace).text);
    list_text(list, "hang-timeout", format_duration(watch->hang_timeout).text);
    list_text(list, "stall-timeout", format_duration(watch->stall_timeout).text);
    list_text(list, "checkpoint-timeout", format_duration(watch_checkpoint_timeout(watch)).text);
    struct text warnings = {0};
    for (int number = 1; number < NSIG; number++) {
        if (signals_have(watch->requeue_signals, number))
            text_add(&warnings, "%s%s", warnings.length ? "," : "", signal_name(number).text);
    }
    list_text(list, "requeue-on", warnings.data);
    text_free(&warnings);
    list_text(list, "report", watch->report);
}

void options_describe(struct text *help)
{
    for (const struct option *option = table; option < table + COUNT_OF(table); option++) {
        size_t start = help->length;
        if (option->letter)
            text_add(help, "  -%c, --%s", option->letter, option->name);
        else
            text_add(help, "      --%s", option->name);
        if (option->value)
            text_add(help, is_switch(option) ? "[=%s]" : " %s", option->value);
        text_add(help, "%*s%s\n", HELP_COLUMN + 1 - (int)(help->length - start), "", option->help);
    }
}
