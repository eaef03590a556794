#include "options/torchrun.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "util/compare.h"
#include "util/number.h"

struct option {
    const char *name;
    const char *value; /* as --help shows it; NULL for a flag */
    const char *help;
    char letter;
    bool lacks_variable; /* no PET_NAME gives it */
};

#define NOTHING_TO_DO "accepted; nothing is left for it to do"

/* clang-format off */
static const struct option table[TORCHRUN_OPTIONS] = {
    [TORCHRUN_NNODES] = {"nnodes", "N|MIN:MAX", .help = "the nodes; none can join later (1)"},
    [TORCHRUN_NPROC] = {"nproc-per-node", "N|gpu|cpu|auto", .help = "the workers on each (1)"},
    [TORCHRUN_BACKEND] = {"rdzv-backend", "static|c10d", .help = "whether --node-rank counts"},
    [TORCHRUN_ENDPOINT] = {"rdzv-endpoint", "HOST[:PORT]", .help = "where the nodes meet"},
    [TORCHRUN_ID] = {"rdzv-id", "ID", .help = "the job's name, and TORCHELASTIC_RUN_ID"},
    [TORCHRUN_CONF] = {"rdzv-conf", "KEY=VALUE,...", .help = "is_host, and the time-outs of joining"},
    [TORCHRUN_STANDALONE] = {"standalone", .help = "a job of this node alone"},
    [TORCHRUN_NODE_RANK] = {"node-rank", "N", .help = "this node's number, for static (0)"},
    [TORCHRUN_MASTER_ADDR] = {"master-addr", "HOST", .help = "node 0, for static (127.0.0.1)"},
    [TORCHRUN_MASTER_PORT] = {"master-port", "PORT", .help = "its port (29500)"},
    [TORCHRUN_LOCAL_ADDR] = {"local-addr", "HOST", .help = NOTHING_TO_DO},
    [TORCHRUN_MAX_RESTARTS] = {"max-restarts", "N", .help = "restart all nodes, N times at most"},
    [TORCHRUN_MONITOR_INTERVAL] = {"monitor-interval", "SECONDS", .help = NOTHING_TO_DO},
    [TORCHRUN_START_METHOD] = {"start-method", "spawn|fork|forkserver", .help = NOTHING_TO_DO},
    [TORCHRUN_ROLE] = {"role", "NAME", .help = "ROLE_NAME (default)"},
    [TORCHRUN_MODULE] = {"module", .help = "SCRIPT is a module", .letter = 'm'},
    [TORCHRUN_NO_PYTHON] = {"no-python", .help = "SCRIPT is a program"},
    [TORCHRUN_RUN_PATH] = {"run-path", .help = "run SCRIPT by runpy"},
    [TORCHRUN_LOG_DIR] = {"log-dir", "DIR", .help = "the base folder of the logs"},
    [TORCHRUN_REDIRECTS] = {"redirects", "STREAMS", .help = "to the logs only: 0 to 3, or 0:1,1:3", .letter = 'r'},
    [TORCHRUN_TEE] = {"tee", "STREAMS", .help = "to the logs, and with a prefix to the console", .letter = 't'},
    [TORCHRUN_PREFIX] = {"log-line-prefix-template", "TEXT", .help = "that prefix"},
    [TORCHRUN_RANKS_FILTER] = {"local-ranks-filter", "LIST", .help = "show only these local ranks"},
    [TORCHRUN_STDOUT_FILTERS] = {"duplicate-stdout-filters", "TEXT,...", .help = "copy such lines to a log"},
    [TORCHRUN_STDERR_FILTERS] = {"duplicate-stderr-filters", "TEXT,...", .help = "the same"},
    [TORCHRUN_LOGS_SPECS] = {"logs-specs", "default", .help = "plug-ins are refused", .lacks_variable = true},
    [TORCHRUN_EVENT_HANDLER] = {"event-log-handler", "null", .help = "the same"},
    [TORCHRUN_NUMA_BINDING] = {"numa-binding", "node|socket|exclusive|core-complex", .help = NOTHING_TO_DO,
                               .lacks_variable = true},
    [TORCHRUN_SIGNALS] = {"signals-to-handle", "LIST", .help = "accepted; all are passed on"},
    [TORCHRUN_SHUTDOWN_TIMEOUT] = {"shutdown-timeout", "SECONDS", .help = "from TERM to KILL (30)"},
    [TORCHRUN_EXIT_BARRIER_TIMEOUT] = {"exit-barrier-timeout", "SECONDS", .help = NOTHING_TO_DO},
    [TORCHRUN_VIRTUAL_LOCAL_RANK] = {"virtual-local-rank", .help = "one GPU a worker, and LOCAL_RANK=0"},
    [TORCHRUN_COMPLETION] = {"print-completion", "bash", .help = "print a completion", .lacks_variable = true},
    [TORCHRUN_HELP] = {"help", .help = "print this help", .letter = 'h', .lacks_variable = true},
};
/* clang-format on */

bool torchrun_is_name(const char *path)
{
    return ends_with(path, "torchrun");
}

struct spelling {
    char text[EDIT_LENGTH_MAX];
};

/* Up to any =, with that character for each - and _, and its letters converted. */
static struct spelling spell(const char *name, char between, int (*convert)(int))
{
    struct spelling out = {""};

    for (size_t i = 0; name[i] && name[i] != '=' && i + 1 < sizeof(out.text); i++)
        out.text[i] = (char)(strchr("-_", name[i]) ? between : convert((unsigned char)name[i]));
    return out;
}

static int read_variables(struct torchrun *torchrun, const struct strlist *env, struct error *err)
{
    for (int i = 0; i < TORCHRUN_OPTIONS; i++) {
        char name[64];
        long on = 0;
        (void)format_into(name, sizeof(name), "PET_%s", spell(table[i].name, '_', toupper).text);
        const char *value = table[i].lacks_variable ? NULL : env_get(env, name);
        if (value && !table[i].value && !parse_number(value, 0, LONG_MAX, &on))
            return fail(err, "%s takes 0 or 1, not '%s'", name, value);
        torchrun->values[i] = table[i].value ? value : on ? "1" : NULL;
    }
    return 0;
}

static int refuse_unknown(const char *word, const char *name, struct error *err)
{
    const char *nearest = NULL;
    size_t nearest_distance = strlen(name) / 3 + 2;
    int length = (int)strcspn(word, "=");

    for (int i = 0; i < TORCHRUN_OPTIONS; i++) {
        if (edit_distance(name, table[i].name) < nearest_distance) {
            nearest_distance = edit_distance(name, table[i].name);
            nearest = table[i].name;
        }
    }
    if (strcmp(name, "use-env") == 0)
        return fail(err,
                    "%.*s is torch.distributed.launch's; torchrun always acts so, so leave it out",
                    length, word);
    if (nearest)
        return fail(err, "unknown option '%.*s'; did you mean '--%s'?", length, word, nearest);
    return fail(err,
                "unknown option '%.*s'; see rankup-torchrun --help. rankup's own options go into "
                "RANKUP_OPTIONS, and the script's after the script",
                length, word);
}

/* By its name, or by a prefix that only it has. */
static int find_long(const char *word, struct error *err)
{
    const struct spelling name = spell(word + 2, '-', tolower);
    struct text all = {0};
    int found = -1, count = 0;

    for (int i = 0; i < TORCHRUN_OPTIONS; i++) {
        if (name.text[0] && starts_with(table[i].name, name.text)) {
            text_add(&all, "%s--%s", count++ ? ", " : "", table[i].name);
            found = i;
        }
    }
    if (count > 1)
        found = fail(err, "'%.*s' may be any of %s; write more of it", (int)strcspn(word, "="),
                     word, text_view(&all));
    text_free(&all);
    return count ? found : refuse_unknown(word, name.text, err);
}

static bool is_option(const char *word)
{
    return word && word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]) &&
           !memchr(word, ' ', strcspn(word, "="));
}

/* attached is the value that came in the option's own word, or NULL. Gives the words it took. */
static int set(struct torchrun *torchrun, int index, const char *attached, const char *next,
               struct error *err)
{
    const struct option *option = &table[index];

    if (!option->value && attached)
        return fail(err, "--%s takes no value", option->name);
    if (option->value && !attached && (!next || is_option(next)))
        return fail(err, "--%s needs a value: %s. Is a shell variable empty there?", option->name,
                    option->value);
    torchrun->values[index] = !option->value ? "1" : attached ? attached : next;
    return option->value && !attached ? 2 : 1;
}

/* As in -m, -t3 and -mt 3. */
static int read_letters(struct torchrun *torchrun, char *const *words, struct error *err)
{
    for (const char *at = words[0] + 1;; at++) {
        int index = 0;
        while (index < TORCHRUN_OPTIONS && table[index].letter != *at)
            index++;
        if (index == TORCHRUN_OPTIONS)
            return refuse_unknown(words[0], spell(words[0] + 1, '-', tolower).text, err);
        if (table[index].value || !at[1])
            return set(torchrun, index, at[1] ? at + 1 + (at[1] == '=') : NULL, words[1], err);
        torchrun->values[index] = "1";
    }
}

static int read_option(struct torchrun *torchrun, char *const *words, struct error *err)
{
    const char *equals = strchr(words[0], '=');

    if (words[0][1] != '-')
        return read_letters(torchrun, words, err);
    int index = find_long(words[0], err);
    return index < 0 ? -1 : set(torchrun, index, equals ? equals + 1 : NULL, words[1], err);
}

int torchrun_parse(struct torchrun *torchrun, char *const *words, const struct strlist *env,
                   struct error *err)
{
    if (read_variables(torchrun, env, err) < 0)
        return -1;
    for (int used; is_option(*words) && strcmp(*words, "--") != 0; words += used) {
        if ((used = read_option(torchrun, words, err)) < 0)
            return -1;
    }
    /* argparse takes one -- away, before the script or right after it. */
    bool has_dashes = *words && strcmp(*words, "--") == 0;
    words += has_dashes;
    torchrun->script = *words;
    words += *words != NULL;
    torchrun->arguments = words + (!has_dashes && *words && strcmp(*words, "--") == 0);
    if (!torchrun->script && !torchrun->values[TORCHRUN_HELP] &&
        !torchrun->values[TORCHRUN_COMPLETION])
        return fail(err,
                    "no script given; the usage is: rankup-torchrun [OPTION]... SCRIPT [ARG]...");
    return 0;
}

void torchrun_describe(struct text *text, bool only_names)
{
    enum { HELP_COLUMN = 42 };

    for (const struct option *option = table; option < table + TORCHRUN_OPTIONS; option++) {
        size_t start = text->length;
        if (only_names) {
            text_add(text, " --%s --%s", option->name, spell(option->name, '_', tolower).text);
            continue;
        }
        if (option->letter)
            text_add(text, "  -%c, ", option->letter);
        text_add(text, "%s--%s %s", option->letter ? "" : "      ", option->name,
                 option->value ? option->value : "");
        int width = (int)(text->length - start);
        text_add(text, "%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 2, "", option->help);
    }
}
