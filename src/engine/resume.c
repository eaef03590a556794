#include "engine/resume.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/checkpoint.h"
#include "util/compare.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/number.h"

enum { CACHE_TIMEOUT = 5 * SECOND, CACHE_POLL = SECOND / 4, PASSED_OVER_SHOWN_MAX = 5 };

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

/* 0, or the errno that says why path or its marker cannot be seen. */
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
    return version_compare(*(char *const *)b, *(char *const *)a);
}

enum flaw {
    FLAW_NONE,
    FLAW_TEMPORARY,
    FLAW_ABSENT,
    FLAW_NO_FOLDER,
    FLAW_NO_MARKER,
    FLAW_NO_METADATA,
    FLAW_EMPTY,
    FLAW_REJECTED,
};

struct candidate {
    const char *path;
    enum flaw flaw;
    struct checkpoint_contents contents;
};

static enum flaw flaw_of(const struct resume_query *query,
                         const struct checkpoint_contents *contents)
{
    if (query->marker && !contents->marked_at)
        return contents->is_folder ? FLAW_NO_MARKER : FLAW_NO_FOLDER;
    if (!query->marker && (contents->is_empty || contents->lacks_metadata))
        return contents->is_empty ? FLAW_EMPTY : FLAW_NO_METADATA;
    for (int i = 0; i < query->rejected_count; i++) {
        if (query->rejected[i] == contents->stamp)
            return FLAW_REJECTED;
    }
    return FLAW_NONE;
}

static int examine(const struct resume_query *query, const char *path, struct candidate *candidate)
{
    *candidate = (struct candidate){.path = path, .flaw = FLAW_TEMPORARY};
    if (name_is_temporary(path, query->pattern))
        return 0;
    int cause = checkpoint_examine(path, query->marker, &candidate->contents);
    candidate->flaw = cause ? FLAW_ABSENT : flaw_of(query, &candidate->contents);
    return cause ? note_unreadable(path, cause) : 0;
}

/* Where all have a flaw. To start from nothing would lose more than to try a checkpoint again. */
static const struct candidate *last_resort(const struct resume_query *query,
                                           const struct candidate *all, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        if (all[i].flaw == FLAW_REJECTED)
            return &all[i];
    }
    /* Such a command is given an empty file or folder, to have something for its first run. */
    for (size_t i = 0; query->use == RESUME_REQUIRED && i < count; i++) {
        if (all[i].flaw == FLAW_EMPTY)
            return &all[i];
    }
    return NULL;
}

static void note_passed_over(const struct resume_query *query, const struct candidate *passed,
                             size_t count, struct strlist *notes)
{
    static const char *const reasons[] = {
        [FLAW_TEMPORARY] = "its name is that of an unfinished save",
        [FLAW_ABSENT] = "it is a link to nothing",
        [FLAW_NO_FOLDER] = "it is a file, and --resume-marker asks for a folder that holds ",
        [FLAW_NO_MARKER] = "it lacks the file of --resume-marker, ",
        [FLAW_NO_METADATA] = "it lacks the .metadata with which torch.distributed.checkpoint ends",
        [FLAW_EMPTY] = "it is empty",
        [FLAW_REJECTED] = ("two attempts in a row failed soon after starting from it, so it may be "
                           "torn; the next takes the one before it")};

    for (size_t i = 0; i < count && i < PASSED_OVER_SHOWN_MAX; i++) {
        enum flaw flaw = passed[i].flaw;
        strlist_add(notes, NOTE_PREFIX "--resume passes over %s: %s%s", passed[i].path,
                    reasons[flaw],
                    flaw == FLAW_NO_FOLDER || flaw == FLAW_NO_MARKER ? query->marker : "");
    }
    if (count > PASSED_OVER_SHOWN_MAX)
        strlist_add(notes, NOTE_PREFIX "--resume passes over %zu more, down to %s",
                    count - PASSED_OVER_SHOWN_MAX, passed[count - 1].path);
}

/* earlier are the matches that come before the chosen one by their names. */
static void note_newer(const struct resume_query *query, const struct candidate *chosen,
                       char *const *earlier, struct strlist *notes)
{
    const char *newest = NULL;
    int64_t newest_at = chosen->contents.changed_at + SECOND - 1;

    for (; *earlier; earlier++) {
        struct candidate other;
        struct stat status;
        if (stat(*earlier, &status) == 0 && checkpoint_time_of(&status) > newest_at &&
            examine(query, *earlier, &other) == 0 && other.flaw == FLAW_NONE) {
            newest = *earlier;
            newest_at = checkpoint_time_of(&status);
        }
    }
    if (newest)
        strlist_add(
            notes,
            NOTE_PREFIX "--resume takes %s, the last by its name, although %s is newer by "
                        "%s; if that is wrong, narrow the pattern or move older runs away",
            chosen->path, newest,
            format_duration((newest_at - chosen->contents.changed_at) / SECOND * SECOND).text);
}

/* paths has the latest first, and ends in NULL. */
static int choose(const struct resume_query *query, char *const *paths, size_t count,
                  struct checkpoint_choice *choice)
{
    struct candidate *all = allocate(count, sizeof(*all));
    const struct candidate *chosen = NULL;
    int result = 0;

    for (size_t i = 0; result == 0 && !chosen && i < count; i++) {
        result = examine(query, paths[i], &all[i]);
        chosen = all[i].flaw == FLAW_NONE ? &all[i] : NULL;
    }
    if (result == 0) {
        chosen = chosen ? chosen : last_resort(query, all, count);
        note_passed_over(query, all, chosen ? (size_t)(chosen - all) : count, &choice->notes);
    }
    if (chosen && chosen->flaw == FLAW_REJECTED)
        strlist_add(&choice->notes,
                    NOTE_PREFIX "two attempts in a row failed soon after starting from %s, but "
                                "there is no earlier checkpoint to take; keep more than one",
                    chosen->path);
    else if (chosen && chosen->flaw == FLAW_EMPTY)
        strlist_add(&choice->notes,
                    NOTE_PREFIX "--resume takes %s although it is empty, since the command cannot "
                                "do without a checkpoint; write --flag=%%{resume}, which can",
                    chosen->path);
    else if (chosen)
        note_newer(query, chosen, paths + (chosen - all) + 1, &choice->notes);
    if (chosen) {
        choice->path = must_have(strdup(chosen->path));
        choice->stamp = chosen->contents.stamp;
        choice->written_at = chosen->contents.changed_at;
    }
    free(all);
    return result;
}

int resume_pick(const struct resume_query *query, struct checkpoint_choice *choice,
                struct error *err)
{
    glob_t found = {0};
    int outcome = glob(query->pattern, GLOB_NOSORT | GLOB_TILDE, note_unreadable, &found);
    int result = outcome == GLOB_ABORTED ? -1 : 0;

    if (outcome == GLOB_NOSPACE)
        out_of_memory();
    *choice = (struct checkpoint_choice){0};
    if (outcome == 0) {
        qsort(found.gl_pathv, found.gl_pathc, sizeof(char *), latest_first);
        result = choose(query, found.gl_pathv, found.gl_pathc, choice);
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
