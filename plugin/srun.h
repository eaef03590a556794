/* What a plugin can learn about the srun that it runs in, which SPANK does not tell. */
#ifndef RANKUP_PLUGIN_SRUN_H
#define RANKUP_PLUGIN_SRUN_H

#include <stdbool.h>

#include "util/strlist.h"

/* How srun was called. */
struct srun {
    struct strlist argv;
    struct strlist env;
    size_t command_at; /* where the first command starts in argv */
};

/* Call it before srun reads its options, which changes the environment. */
int srun_remember(struct srun *srun, struct error *err);
/* Replaces this process with a new srun. It returns only to fail. */
int srun_start_anew(const struct srun *srun, struct error *err);

/* Call it each time that srun has read a component's options. The rest serve after it. */
void srun_note_options_read(struct srun *srun);
bool srun_has_cpu_bind(const struct srun *srun);
bool srun_has_multi_prog(const struct srun *srun);
/* Whether mpirun has called it, to start the parents of its ranks. */
bool srun_starts_mpi_daemon(const struct srun *srun);
bool srun_uses_container(void);

#endif
