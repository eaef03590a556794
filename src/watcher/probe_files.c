#include "watcher/probe_files.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "proto/job.h"
#include "proto/watch.h"
#include "util/file.h"

static const struct {
    const char *name, *text;
} sources[] = {
#include "probe_sources.inc"
};

int probe_files_write(const char *runtime_folder, struct error *err)
{
    char folder[PATH_MAX], path[PATH_MAX];

    if (!runtime_folder[0] || strchr(runtime_folder, ':') ||
        !format_into(folder, sizeof(folder), "%s" RUNTIME_DIR_PROBE, runtime_folder))
        return fail(err, "there is no folder for the probe");
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        if (!format_into(path, sizeof(path), "%s/%s", folder, sources[i].name))
            return fail(err, "the path of the probe is too long");
        if (access(path, F_OK) == 0)
            continue;
        if (make_parents(path, err) < 0 || file_write(path, sources[i].text, err) < 0) {
            remove_tree(folder);
            return -1;
        }
    }
    return 0;
}

int probe_files_install(const char *runtime_folder, const char *socket_name, struct strlist *env,
                        struct error *err)
{
    const char *users = env_get(env, "PYTHONPATH");
    struct strlist edits = {0};
    char folder[PATH_MAX];

    if (probe_files_write(runtime_folder, err) < 0)
        return -1;
    (void)format_into(folder, sizeof(folder), "%s" RUNTIME_DIR_PROBE, runtime_folder);
    /* sitecustomize.py tells the two forms apart, and undoes them. */
    if (users && *users)
        strlist_add(&edits, "PYTHONPATH=%s:%s", folder, users);
    else
        strlist_add(&edits, "PYTHONPATH=%s/.", folder);
    strlist_add(&edits, PROBE_VARIABLE "=%s %s", socket_name, folder);
    for (size_t i = 0; i < edits.count; i++)
        env_edit(env, edits.items[i]);
    strlist_free(&edits);
    return 0;
}
