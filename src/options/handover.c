#include "options/handover.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "options/sources.h"

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value ? value : "";
}

/* A quote that is never closed is left for the reading of RANKUP_OPTIONS itself to report. */
static void add_options(struct strlist *argv, const char *name)
{
    struct strlist words = {0};
    struct error reported_later;

    (void)sources_split(variable(name), &words, &reported_later);
    for (size_t i = 0; i < words.count; i++) {
        if (strcmp(words.items[i], "--") != 0)
            strlist_add(argv, "%s", words.items[i]);
    }
    strlist_free(&words);
}

static bool is_file(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

static bool find_in_path(const char *name, char *path, size_t size)
{
    for (const char *folder = variable("PATH"); *folder; folder += strspn(folder, ":")) {
        int length = (int)strcspn(folder, ":");
        if (length && format_into(path, size, "%.*s/%s", length, folder, name) && is_file(path))
            return true;
        folder += length;
    }
    return false;
}

/* Adds the program that slurmstepd would have run. Unlike a shell, it looks in the current folder
 * last, and completes the folder that srun --bcast names. */
static void add_program(struct strlist *argv, const char *name)
{
    char path[PATH_MAX];

    if (ends_with(name, "/"))
        strlist_add(argv, "%sslurm_bcast_%s.%s_%s", name, variable("SLURM_JOB_ID"),
                    variable("SLURM_STEP_ID"), variable("SLURMD_NODENAME"));
    else if (name[0] == '.' && getcwd(path, sizeof(path)))
        strlist_add(argv, "%s/%s", path, name);
    else if (name[0] != '/' && find_in_path(name, path, sizeof(path)))
        strlist_add(argv, "%s", path);
    else
        strlist_add(argv, "%s%s", !strchr(name, '/') && is_file(name) ? "./" : "", name);
}

char *const *handover_take(struct handover *handover, char *const *argv)
{
    const char *replaced = getenv(HANDOVER_COMMAND);
    const char *program = replaced ? replaced : argv[1];
    struct strlist *words = &handover->argv;

    if (!getenv(HANDOVER_DEFAULTS) || !strstr(argv[0], HANDOVER_MARK) || !program)
        return argv;
    handover->unasked = !getenv(HANDOVER_OPTIONS);
    strlist_add(words, "%s", argv[0]);
    add_options(words, HANDOVER_DEFAULTS);
    add_options(words, "RANKUP_OPTIONS");
    add_options(words, HANDOVER_OPTIONS);
    /* The plugin cannot see the commands of --multi-prog, and one of them may be rankup. */
    if (handover->unasked || strcmp(base_name(program), "rankup") != 0) {
        strlist_add(words, "--");
        handover->command_at = words->count;
        add_program(words, program);
    }
    strlist_add_all(words, argv + (replaced ? 1 : 2));
    unsetenv(HANDOVER_DEFAULTS);
    unsetenv(HANDOVER_OPTIONS);
    unsetenv(HANDOVER_COMMAND);
    return words->items;
}

void handover_only_bind(const struct handover *handover, struct options *options,
                        struct error *fault)
{
    struct options kept;

    options_init(&kept);
    kept.place.bind_only = true;
    kept.place.bind = options->place.bind;
    kept.place.membind = options->place.membind;
    kept.place.gpus_per_rank = options->place.gpus_per_rank;
    kept.place.topology = options->place.topology;
    options->place.topology = NULL;
    kept.verbosity = options->verbosity == VERBOSITY_VERBOSE ? VERBOSITY_VERBOSE : VERBOSITY_SILENT;
    kept.command = handover->argv.items + handover->command_at;
    options_free(options);
    *options = kept;
    *fault = (struct error){0};
}
