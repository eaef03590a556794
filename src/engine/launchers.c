#include "engine/launchers.h"

#include <string.h>

#include "engine/wrappers.h"
#include "util/log.h"
#include "util/text.h"

#define TORCHRUN_FLAGS                                                                             \
    " --nnodes %{nodes} --node-rank %{node_rank} --master-addr %{master_addr} --master-port "      \
    "%{master_port}"
#define ACCELERATE_FLAGS                                                                           \
    " --num_processes GPUS-IN-ALL --num_machines %{nodes} --machine_rank %{node_rank} "            \
    "--main_process_ip %{master_addr} --main_process_port %{master_port}"
#define DEEPSPEED_FLAGS                                                                            \
    " --hostfile HOSTFILE --no_ssh --num_nodes %{nodes} --node_rank %{node_rank} "                 \
    "--master_addr %{master_addr} --master_port %{master_port}"

/* A script can run itself. */
enum { INNER_SCRIPTS_MAX = 8 };

struct known_launcher {
    const char *name; /* of a program, or of a module after python -m */
    const char *verb; /* the next word, if it needs one */
    const char *flags;
};

static const struct known_launcher known_launchers[] = {
    {"torchrun", NULL, TORCHRUN_FLAGS},
    {"torch.distributed.run", NULL, TORCHRUN_FLAGS},
    {"torch.distributed.launch", NULL, TORCHRUN_FLAGS},
    {"accelerate", "launch", ACCELERATE_FLAGS},
    {"accelerate-launch", NULL, ACCELERATE_FLAGS},
    {"accelerate.commands.launch", NULL, ACCELERATE_FLAGS},
    {"deepspeed", NULL, DEEPSPEED_FLAGS},
    {"ds", NULL, DEEPSPEED_FLAGS},
    {"deepspeed.launcher.runner", NULL, DEEPSPEED_FLAGS},
};

/* Steps to the script or module that a Python command runs, and gives its name. */
static const char *python_target(char *const **at)
{
    for (++*at; **at && (**at)[0] == '-'; ++*at) {
        const char *word = **at;
        const char *letter = word[1] == '-' ? NULL : strpbrk(word, "cmWX");
        if (!letter)
            continue;
        if (*letter == 'c' || (!letter[1] && !*++*at))
            return NULL;
        if (*letter == 'm')
            return letter[1] ? letter + 1 : **at;
    }
    return **at ? base_name(**at) : NULL;
}

/* A launcher within a command. */
struct found {
    const struct known_launcher *known; /* NULL if there is none */
    char *const *start;                 /* the first word after any wrappers */
    char *const *arguments;             /* the first word after the launcher's name */
    struct script script;               /* if it has words, the two above point into line */
    struct strlist line;
};

static void recognise(char *const *command, struct found *found)
{
    found->start = command = wrappers_skip(command);
    const char *name = command[0] ? base_name(command[0]) : NULL;
    if (name && starts_with(name, "python"))
        name = python_target(&command);
    for (size_t i = 0; name && i < COUNT_OF(known_launchers); i++) {
        const struct known_launcher *known = &known_launchers[i];
        if (strcmp(name, known->name) != 0 ||
            (known->verb && (!command[1] || strcmp(command[1], known->verb) != 0)))
            continue;
        found->arguments = command + (known->verb ? 2 : 1);
        /* It starts nothing. */
        if (!found->script.words.count || !*found->arguments ||
            (strcmp(*found->arguments, "--help") != 0 &&
             strcmp(*found->arguments, "--version") != 0))
            found->known = known;
    }
}

/* The scripts of inner shells join the end of the list. */
static void find_launcher(char *const *command, struct found *found)
{
    const struct strlist *words = &found->script.words;
    int inner = 0;

    *found = (struct found){0};
    recognise(command, found);
    (void)wrappers_add_script(found->start, &found->script);
    for (size_t i = 0; !found->known && i < words->count; i++) {
        strlist_free(&found->line);
        for (; i < words->count && strcmp(words->items[i], SCRIPT_END) != 0; i++)
            strlist_add(&found->line, "%s", words->items[i]);
        if (!found->line.count)
            continue;
        recognise(found->line.items, found);
        if (inner < INNER_SCRIPTS_MAX)
            inner += wrappers_add_script(found->start, &found->script);
    }
}

static void found_free(struct found *found)
{
    strlist_free(&found->script.words);
    strlist_free(&found->line);
}

bool launchers_per_node(const struct options *options)
{
    struct found found;

    if (options->per_node != ANSWER_NOT_GIVEN)
        return options->per_node == ANSWER_YES;
    find_launcher(options->command, &found);
    found_free(&found);
    return found.known && !found.script.varies;
}

void launchers_note_if_doubtful(const struct options *options, struct strlist *notes)
{
    struct found found;

    find_launcher(options->command, &found);
    if (options->per_node == ANSWER_NOT_GIVEN && found.known && found.script.varies)
        strlist_add(notes,
                    NOTE_PREFIX
                    "the shell's script may run %s, which starts workers of its own, yet "
                    "each task is treated as one worker; say which is meant with --per-node or "
                    "--no-per-node",
                    found.known->name);
    found_free(&found);
}

/* The first word that ends in .py, or NULL. */
static char *const *find_script(char *const *words)
{
    while (*words && !ends_with(*words, ".py"))
        words++;
    return *words ? words : NULL;
}

/* The command with the flags put in just before the script, where they override earlier ones. */
static void add_linked_command(struct text *line, char *const *command, const struct found *found)
{
    const struct known_launcher *known = found->line.count ? NULL : found->known;
    char *const *arguments = found->arguments;
    char *const *script = known ? find_script(arguments) : NULL;

    for (;; command++) {
        if (known && command == (script ? script : arguments))
            text_add(line, "%s", known->flags);
        if (!*command)
            break;
        if (strcmp(*command, "--standalone") != 0 || (script && command > script))
            text_add_words(line, (char *const[]){*command, NULL});
    }
}

int launchers_refuse(const struct options *options, bool hosted, int local_tasks, int nodes,
                     struct error *err)
{
    struct text advice = {0};
    struct found found;

    find_launcher(options->command, &found);
    const struct known_launcher *known = found.known;
    if (known && found.line.count) {
        text_add(&advice,
                 "rankup does the launcher's work, so write python in its place. Or give it%s, "
                 "with one task a node:\n",
                 known->flags);
    } else if (known) {
        char *const *script = find_script(found.arguments);
        text_add(&advice, "rankup does the launcher's work, so drop it:\n");
        if (hosted)
            text_add(&advice, "    rankup -n %d", local_tasks);
        else
            text_add(&advice, "    srun --mpi=pmix -K rankup");
        for (char *const *word = options->command; word < found.start; word++)
            text_add_words(&advice, (char *const[]){*word, NULL});
        text_add(&advice, " python");
        text_add_words(&advice, script ? script : (char *const[]){"SCRIPT", "ARGS", NULL});
        text_add(&advice, "\nOr keep it, with one task a node:\n");
    } else {
        text_add(&advice, "Start one task a node:\n");
    }
    text_add(&advice, "    ");
    if (!hosted)
        text_add(&advice, "srun --mpi=pmix -K --nodes=%d --ntasks=%d --ntasks-per-node=1 ", nodes,
                 nodes);
    text_add(&advice, known ? "rankup" : "rankup --per-node");
    add_linked_command(&advice, options->command, &found);
    error_set(err, STATUS_FAILED,
              "%s starts workers of its own, and this node has %d tasks that would each run it. %s",
              known ? known->name : "with --per-node the command", local_tasks, text_view(&advice));
    text_free(&advice);
    found_free(&found);
    return -1;
}

/* A shell's variable may hold anything. */
static bool mentions_nodes(char *const *command, const struct found *found)
{
    static const char *const signs[] = {"nnodes",       "num_nodes", "num_machines",
                                        "num-machines", "config",    "hostfile"};
    char *const *script = find_script(found->arguments);

    for (; *command; command++) {
        if (strstr(*command, "PET_NNODES="))
            return true;
    }
    for (char *const *word = found->arguments; *word && word != script; word++) {
        for (size_t i = 0; i < COUNT_OF(signs); i++) {
            if (strstr(*word, signs[i]) || (found->line.count && **word == '$'))
                return true;
        }
    }
    return false;
}

void launchers_warn_if_unlinked(const struct options *options, const struct strlist *env, int nodes,
                                struct strlist *warnings)
{
    struct found found;

    find_launcher(options->command, &found);
    /* A wrapper may bring settings that are not seen here. */
    if (found.known && nodes > 1 && !env_get(env, "PET_NNODES") &&
        !mentions_nodes(options->command, &found))
        strlist_add(
            warnings,
            "%s%s's arguments do not mention the other nodes, so each of the %d may train alone; "
            "give it%s",
            found.start == options->command ? "" : NOTE_PREFIX, found.known->name, nodes,
            found.known->flags);
    found_free(&found);
}
