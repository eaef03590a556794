#include "shim/launchers.h"

#include <string.h>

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

/* *arguments becomes the first word after the launcher's name. */
static const struct known_launcher *recognise(char *const *command, char *const **arguments)
{
    const char *name = command[0] ? base_name(command[0]) : NULL;

    if (name && starts_with(name, "python"))
        name = python_target(&command);
    for (size_t i = 0; name && i < COUNT_OF(known_launchers); i++) {
        const struct known_launcher *known = &known_launchers[i];
        if (strcmp(name, known->name) != 0 ||
            (known->verb && (!command[1] || strcmp(command[1], known->verb) != 0)))
            continue;
        *arguments = command + (known->verb ? 2 : 1);
        return known;
    }
    return NULL;
}

bool launchers_per_node(const struct options *options)
{
    char *const *arguments;

    if (options->per_node != ANSWER_NOT_GIVEN)
        return options->per_node == ANSWER_YES;
    return recognise(options->command, &arguments) != NULL;
}

/* The first word that ends in .py, or NULL. */
static char *const *find_script(char *const *words)
{
    while (*words && !ends_with(*words, ".py"))
        words++;
    return *words ? words : NULL;
}

/* The command with the flags put in just before the script, where they override earlier ones. */
static void add_linked_command(struct text *line, char *const *command)
{
    char *const *arguments = NULL;
    const struct known_launcher *known = recognise(command, &arguments);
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

int launchers_refuse(const struct options *options, const struct launch *launch, int local_tasks,
                     int nodes, struct error *err)
{
    char *const *arguments = NULL;
    const struct known_launcher *known = recognise(options->command, &arguments);
    char *const *script = known ? find_script(arguments) : NULL;
    bool local = launch->launcher == LAUNCHER_RANKUP;
    struct text advice = {0};

    if (known) {
        text_add(&advice, "rankup does the launcher's work, so drop it:\n");
        if (local)
            text_add(&advice, "    rankup -n %d python", local_tasks);
        else
            text_add(&advice, "    srun --mpi=pmix -K rankup python");
        text_add_words(&advice, script ? script : (char *const[]){"SCRIPT", "ARGS", NULL});
        text_add(&advice, "\nOr keep it, with one task a node:\n");
    } else {
        text_add(&advice, "Start one task a node:\n");
    }
    text_add(&advice, "    ");
    if (!local)
        text_add(&advice, "srun --mpi=pmix -K --nodes=%d --ntasks=%d --ntasks-per-node=1 ", nodes,
                 nodes);
    text_add(&advice, known ? "rankup" : "rankup --per-node");
    add_linked_command(&advice, options->command);
    error_set(err, STATUS_FAILED,
              "%s starts workers of its own, and this node has %d tasks that would each run it. %s",
              known ? known->name : "with --per-node the command", local_tasks, text_view(&advice));
    text_free(&advice);
    return -1;
}

void launchers_warn_if_unlinked(const struct options *options, const struct strlist *env, int nodes,
                                struct strlist *warnings)
{
    static const char *const signs[] = {"nnodes",       "num_nodes", "num_machines",
                                        "num-machines", "config",    "hostfile"};
    char *const *arguments = NULL;
    const struct known_launcher *known = recognise(options->command, &arguments);

    if (!known || nodes < 2 || env_get(env, "PET_NNODES"))
        return;
    for (char *const *script = find_script(arguments); *arguments && arguments != script;
         arguments++) {
        for (size_t i = 0; i < COUNT_OF(signs); i++) {
            if (strstr(*arguments, signs[i]))
                return;
        }
    }
    strlist_add(warnings,
                "%s's arguments do not mention the other nodes, so each of the %d may train alone; "
                "give it%s",
                known->name, nodes, known->flags);
}
