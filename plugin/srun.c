#include "srun.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "util/file.h"

enum { COMMAND_LINE_MAX = 64 << 20 };

int srun_remember(struct srun *srun, struct error *err)
{
    struct text line = {0};
    int result = file_read("/proc/self/cmdline", COMMAND_LINE_MAX, &line, err);

    for (size_t at = 0; result == 0 && at < line.length; at += strlen(line.data + at) + 1)
        strlist_add(&srun->argv, "%s", line.data + at);
    text_free(&line);
    strlist_add_all(&srun->env, environ);
    return result < 0 || strlist_check(&srun->argv, err) < 0 ? -1 : strlist_check(&srun->env, err);
}

int srun_start_anew(const struct srun *srun, struct error *err)
{
    char path[PATH_MAX] = "";

    /* An exec of the link itself would name the process "exe". */
    if (readlink("/proc/self/exe", path, sizeof(path) - 1) > 0)
        execve(path, srun->argv.items, srun->env.items);
    return fail(err,
                "cannot start srun anew (%s) to add --mpi=pmix and -K; export "
                "SLURM_MPI_TYPE=pmix and SLURM_KILL_BAD_EXIT=1",
                strerror(errno));
}

/* srun reads its options with getopt, which stops at the command. */
void srun_note_options_read(struct srun *srun)
{
    if (!srun->command_at)
        srun->command_at = (size_t)optind;
}

/* The last place of this option, which may be cut to its first shortest bytes, or NULL. In a
 * heterogeneous step, every word after the first ":" is looked at. */
static char *const *find_option(const struct srun *srun, const char *name, size_t shortest)
{
    char *const *found = NULL;
    bool heterogeneous = false;

    for (size_t i = 1; i < srun->argv.count; i++) {
        const char *word = srun->argv.items[i];
        size_t length = strcspn(word, "=");
        heterogeneous |= strcmp(word, ":") == 0;
        if ((i < srun->command_at || heterogeneous) && length >= shortest &&
            strncmp(word, name, length) == 0)
            found = &srun->argv.items[i];
    }
    return found;
}

/* --cpu-bind=verbose chooses no masks. */
bool srun_has_cpu_bind(const struct srun *srun)
{
    static const char *const only_verbosity[] = {"", "q", "quiet", "v", "verbose"};
    char *const *option = find_option(srun, "--cpu-bind", strlen("--cpu-b"));
    const char *value = env_get(&srun->env, "SLURM_CPU_BIND");

    if (!option)
        option = find_option(srun, "--cpu_bind", strlen("--cpu_"));
    if (option)
        value = strchr(*option, '=') ? strchr(*option, '=') + 1 : option[1];
    for (size_t i = 0; value && i < COUNT_OF(only_verbosity); i++) {
        if (strcasecmp(value, only_verbosity[i]) == 0)
            return false;
    }
    return value != NULL;
}

bool srun_has_multi_prog(const struct srun *srun)
{
    return find_option(srun, "--multi-prog", strlen("--mu")) != NULL;
}

bool srun_starts_mpi_daemon(const struct srun *srun)
{
    static const char *const daemons[] = {"orted", "prted", "hydra_pmi_proxy",
                                          "hydra_bstrap_proxy"};

    for (size_t i = 0; srun->command_at < srun->argv.count && i < COUNT_OF(daemons); i++) {
        if (strcmp(base_name(srun->argv.items[srun->command_at]), daemons[i]) == 0)
            return true;
    }
    return false;
}

/* Slurm sets a variable for each plugin's option that was given, such as pyxis's
 * _SLURM_SPANK_OPTION_pyxis_container_image. */
bool srun_uses_container(void)
{
    for (char **entry = environ; *entry; entry++) {
        size_t length = strcspn(*entry, "=");
        if ((starts_with(*entry, "_SLURM_SPANK_OPTION_") || starts_with(*entry, "PYXIS_")) &&
            (memmem(*entry, length, "container", strlen("container")) ||
             memmem(*entry, length, "CONTAINER", strlen("CONTAINER")) ||
             memmem(*entry, length, "image", strlen("image"))))
            return true;
    }
    return getenv("SLURM_CONTAINER") != NULL;
}
