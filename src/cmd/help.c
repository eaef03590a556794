#include "cmd/help.h"

#include "config.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "options/sources.h"

static void describe_torchrun(const struct torchrun *torchrun, struct text *text)
{
    if (!torchrun->values[TORCHRUN_HELP] && torchrun->values[TORCHRUN_COMPLETION]) {
        text_add(text, "complete -o default -W '");
        torchrun_describe(text, true);
        text_add(text, "' rankup-torchrun\n");
        return;
    }
    text_add(text, "Usage: [srun] rankup-torchrun [OPTION]... SCRIPT [ARG]...\n"
                   "Start SCRIPT's workers as torchrun does, placed and watched by rankup.\n\n");
    torchrun_describe(text, false);
    text_add(text, "\nA name may have _ for -, or be cut short. PET_NAME gives a default.\n"
                   "rankup's own options come from " CONF_PATH " and RANKUP_OPTIONS.\n");
}

int help_print(const struct options *options, struct error *err)
{
    struct text text = {0};
    int result = 0;

    if (options->help && options->torchrun) {
        describe_torchrun(options->torchrun, &text);
    } else if (options->help) {
        text_add(&text, "Usage: srun --mpi=pmix -K rankup [OPTION]... [--] COMMAND [ARG]...\n"
                        "       [srun] rankup -n N [OPTION]... [--] COMMAND [ARG]...\n"
                        "Start COMMAND as one rank of a distributed training job.\n\n");
        options_describe(&text);
        text_add(
            &text, "%s",
            "\nThe first choice is the default. A switch is undone by its --no- form.\n"
            "Options come from " CONF_PATH ", then RANKUP_OPTIONS, then here.\n"
            "A duration is 90, 90s, 5m or 2h.\n\n"
            "In ARG and --env, these are replaced, and %%{ is a literal %{:\n"
            "  %{rank} %{world_size} %{local_rank} %{local_world_size} %{node_rank} %{nodes}\n"
            "  %{device} %{master_addr} %{master_port} %{job} %{step} %{run_id} %{attempt}\n"
            "  %{array_job} %{array_task} %{seed} %{resume} %{if_resume:TEXT}\n\n"
            "Exit status: COMMAND's own, or when watching that of the first rank to fail; 75 for\n"
            "a requeue; 124 if a rank was late, lost or hung; 125 if rankup failed or was "
            "misused;\n"
            "126 if COMMAND cannot run; 127 if it is not found.\n");
    } else {
        text_add(&text, "rankup %s\n", PACKAGE_VERSION);
    }
    if (fputs(text_view(&text), stdout) < 0 || fflush(stdout) != 0)
        result = fail(err, "cannot write to stdout: %s", strerror(errno));
    text_free(&text);
    return result;
}
