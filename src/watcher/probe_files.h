/* Puts the probe, src/probe, where a Python engine finds it as it starts. */
#ifndef RANKUP_WATCHER_PROBE_FILES_H
#define RANKUP_WATCHER_PROBE_FILES_H

#include "util/strlist.h"

/* Writes it into the rank's runtime folder, unless it is there. */
int probe_files_write(const char *runtime_folder, struct error *err);
/* Also edits env. */
int probe_files_install(const char *runtime_folder, const char *socket_name, struct strlist *env,
                        struct error *err);

#endif
