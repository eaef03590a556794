/* How the SPANK plugin hands a task to rankup. Before 23.11 Slurm lets a plugin change only
 * argv[0], so all else comes in variables, which the engine does not get. */
#ifndef RANKUP_OPTIONS_HANDOVER_H
#define RANKUP_OPTIONS_HANDOVER_H

#include <stdbool.h>

#include "options/options.h"

/* In argv[0], before the file's name. A rankup that a task prolog runs sees the variables too. */
#define HANDOVER_MARK "/./"
#define HANDOVER_DEFAULTS "RANKUP_INTERNAL_PLUGIN_DEFAULTS" /* rank below RANKUP_OPTIONS */
#define HANDOVER_OPTIONS "RANKUP_INTERNAL_PLUGIN_OPTIONS"   /* unset if the step did not ask */
#define HANDOVER_COMMAND "RANKUP_INTERNAL_PLUGIN_COMMAND"   /* the word that argv[0] replaced */

struct handover {
    bool unasked; /* the site binds this step, whose user did not ask for rankup */
    struct strlist argv;
    size_t command_at;
};

/* Gives the arguments as a user would have typed them, which is argv itself without the plugin.
 * It unsets the variables, so it comes before the environment is captured. */
char *const *handover_take(struct handover *handover, char *const *argv);
/* For a step that did not ask: keeps only the options of binding, and forgives the mistakes. */
void handover_only_bind(const struct handover *handover, struct options *options,
                        struct error *fault);

#endif
