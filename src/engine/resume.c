#include "engine/resume.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "util/clock.h"
#include "util/memory.h"
#include "util/text.h"

enum { CACHE_TIMEOUT = 5 * SECOND, CACHE_POLL = SECOND / 4 };

/* glob's callback has no context. */
static struct error unreadable;

static bool means_absent(int cause)
{
    return cause == ENOENT || cause == ENOTDIR;
}

static int note_unreadable(const char *path, int cause)
{
    if (means_absent(cause))
        return 0;
    return fail(&unreadable, "--resume cannot read %s: %s; mend that, or narrow the pattern", path,
                strerror(cause));
}

/* 0, or the errno that says why path is no whole checkpoint. */
static int look_at(const char *path, const char *marker)
{
    char full[PATH_MAX];
    struct stat status;

    if (!format_into(full, sizeof(full), "%s%s%s", path, marker ? "/" : "", marker ? marker : ""))
        return ENAMETOOLONG;
    return stat(full, &status) < 0 ? errno : 0;
}

static int latest_first(const void *a, const void *b)
{
    return strverscmp(*(char *const *)b, *(char *const *)a);
}

int resume_pick(const char *pattern, const char *marker, char **path, struct error *err)
{
    glob_t found = {0};
    int outcome = glob(pattern, GLOB_NOSORT | GLOB_TILDE, note_unreadable, &found);
    int result = outcome == GLOB_ABORTED ? -1 : 0;

    if (outcome == GLOB_NOSPACE)
        out_of_memory();
    replace_string(path, NULL);
    if (outcome == 0)
        qsort(found.gl_pathv, found.gl_pathc, sizeof(char *), latest_first);
    for (size_t i = 0; outcome == 0 && result == 0 && !*path && i < found.gl_pathc; i++) {
        int cause = look_at(found.gl_pathv[i], marker);
        if (cause)
            result = note_unreadable(found.gl_pathv[i], cause);
        else
            replace_string(path, found.gl_pathv[i]);
    }
    globfree(&found);
    if (result < 0)
        *err = unreadable;
    return result;
}

int resume_check(const char *path, const char *marker, struct error *err)
{
    int64_t give_up = clock_now() + CACHE_TIMEOUT;
    int cause;

    while ((cause = look_at(path, marker)) != 0 && clock_now() < give_up)
        sleep_until(clock_now() + CACHE_POLL);
    if (cause)
        return fail(err,
                    "this node cannot see %s, which rank 0 picked for --resume: %s; keep "
                    "checkpoints on a file system that all nodes share",
                    path, strerror(cause));
    return 0;
}
