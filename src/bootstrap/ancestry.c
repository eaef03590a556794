#include "bootstrap/ancestry.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/prompt.h"
#include "proc/process.h"
#include "util/file.h"

enum { CGROUPS_MAX = 1 << 16 };

static bool is_launcher(const struct process *process)
{
    static const char *const names[] = {"slurmstepd", "mpirun",  "mpiexec",
                                        "orterun",    "orted",   "prte",
                                        "prted",      "prterun", "hydra_pmi_proxy"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        /* Debian has mpirun.openmpi. */
        if (starts_with(process->name, names[i]) && strchr(".", process->name[strlen(names[i])]))
            return true;
    }
    return false;
}

static bool shows_prompt(pid_t pid)
{
    struct strlist command = {0};

    process_read_command(pid, &command);
    bool shows = prompt_is_shown_by(command.items);
    strlist_free(&command);
    return shows;
}

static bool is_step_number(const char *text)
{
    return isdigit((unsigned char)*text) && strtoul(text, NULL, 10) < FIRST_SPECIAL_STEP;
}

/* slurmstepd's title is "slurmstepd: [12.0]", or has a name such as batch for the step. */
static bool serves_step(const struct process *launcher)
{
    struct strlist title = {0};

    if (strcmp(launcher->name, "slurmstepd") != 0)
        return true;
    process_read_command(launcher->pid, &title);
    const char *dot = title.count ? strchr(title.items[0], '.') : NULL;
    bool serves = dot && is_step_number(dot + 1);
    strlist_free(&title);
    return serves;
}

bool ancestry_cgroup_is_step(const char *cgroups)
{
    const char *slurm = strstr(cgroups, "slurm");
    const char *step = slurm ? strstr(slurm, "/step_") : NULL;

    return step && is_step_number(step + strlen("/step_"));
}

static bool in_cgroup_of_step(void)
{
    struct text cgroups = {0};
    struct error absent;
    bool in_step = file_read("/proc/self/cgroup", CGROUPS_MAX, &cgroups, &absent) == 0 &&
                   ancestry_cgroup_is_step(text_view(&cgroups));

    text_free(&cgroups);
    return in_step;
}

static void read_launch(pid_t pid, struct launch *launch)
{
    struct strlist env = {0};

    process_read_env(pid, &env);
    launch_detect(launch, &env, "", false);
    strlist_free(&env);
}

static struct ancestry look_for_launcher(void)
{
    struct ancestry found = {.origin = ORIGIN_CLEANED};
    struct process above = {.parent = getppid()};

    for (pid_t task = getpid(); process_find(above.parent, &above); task = above.pid) {
        struct launch original;
        if (is_launcher(&above)) {
            read_launch(task, &original);
            bool known = original.launcher != LAUNCHER_NONE;
            found.several =
                known ? launch_has_several(&original) : process_count_children(above.pid) > 1;
            return serves_step(&above) && (found.several || !known) ? found : (struct ancestry){0};
        }
        if (shows_prompt(above.pid) && process_reads_terminal(above.pid))
            return (struct ancestry){0};
    }
    return in_cgroup_of_step() ? found : (struct ancestry){0};
}

struct ancestry ancestry_read(const struct launch *launch)
{
    struct ancestry found = {.origin = ORIGIN_TASK};
    struct process above = {.parent = getppid()};

    if (launch->launcher == LAUNCHER_NONE)
        return look_for_launcher();
    for (bool first = true; !launch->hosted && process_find(above.parent, &above); first = false) {
        struct launch theirs;
        read_launch(above.pid, &theirs);
        bool of_this_task = theirs.rank == launch->rank && strcmp(theirs.name, launch->name) == 0;
        bool is_host = launch->launcher == LAUNCHER_RANKUP && strcmp(above.name, "rankup") == 0;
        if (!of_this_task && (is_host || (is_launcher(&above) && serves_step(&above)))) {
            /* slurmstepd gives a task its full path, and a wrapper's exec mostly does not. */
            found.unwrapped = first && program_invocation_name[0] == '/';
            break;
        }
        /* Any other process may be a container's runtime, which has an environment of its own. */
        if (!of_this_task && (above.pid == 1 || shows_prompt(above.pid))) {
            found.origin = ORIGIN_STRAY;
            break;
        }
        found.in_engine |= of_this_task && theirs.nested;
        if (of_this_task && shows_prompt(above.pid)) {
            /* srun copies a piped stdin to every task, and other launchers give it to one. */
            bool alone = launch->launcher != LAUNCHER_SRUN || process_reads_terminal(above.pid);
            found.origin = alone ? ORIGIN_TYPED : ORIGIN_PIPED;
            break;
        }
    }
    return found;
}
