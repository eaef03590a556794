#include "engine/checkpoint.h"

#include <errno.h>
#include <fts.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "proto/schema.h"
#include "util/memory.h"
#include "util/text.h"

/* Of one folder. The rest is not looked at. */
enum { ENTRIES_MAX = 100000 };
/* What a walk has seen in a folder. */
enum { HAS_SHARDS = 1, HAS_METADATA = 2 };

int64_t checkpoint_time_of(const struct stat *status)
{
    return (int64_t)status->st_mtim.tv_sec * SECOND + status->st_mtim.tv_nsec / 1000000;
}

static uint64_t hash_of(const char *path, const struct stat *status)
{
    const uint64_t factor = 1000003;
    uint64_t hash = (uint64_t)status->st_size * factor + (uint64_t)status->st_mtim.tv_sec;

    return (hash * factor + (uint64_t)status->st_mtim.tv_nsec) ^ hash_string(path);
}

static void walk_folder(const char *path, struct checkpoint_contents *contents, uint64_t *hash)
{
    FTS *walk =
        fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    int seen = 0;

    contents->is_empty = walk != NULL;
    for (const FTSENT *entry; walk && seen < ENTRIES_MAX && (entry = fts_read(walk)); seen++) {
        int kind = entry->fts_info;
        if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS) {
            contents->is_empty = false;
            continue;
        }
        bool is_file = !S_ISDIR(entry->fts_statp->st_mode);
        contents->is_empty &= !is_file || entry->fts_statp->st_size == 0;
        entry->fts_parent->fts_number |= ends_with(entry->fts_name, ".distcp") * HAS_SHARDS |
                                         ends_with(entry->fts_name, ".metadata") * HAS_METADATA;
        contents->lacks_metadata |= kind == FTS_DP && entry->fts_number == HAS_SHARDS;
        if (is_file && name_is_log(entry->fts_name))
            continue;
        contents->changed_at = later(contents->changed_at, checkpoint_time_of(entry->fts_statp));
        *hash += is_file ? hash_of(entry->fts_path, entry->fts_statp) : 0;
    }
    if (walk)
        (void)fts_close(walk);
}

int checkpoint_examine(const char *path, const char *marker, struct checkpoint_contents *contents)
{
    char marker_path[PATH_MAX];
    struct stat status;

    *contents = (struct checkpoint_contents){0};
    if (stat(path, &status) < 0)
        return errno;
    *contents = (struct checkpoint_contents){.is_folder = S_ISDIR(status.st_mode),
                                             .is_empty = S_ISREG(status.st_mode) && !status.st_size,
                                             .changed_at = checkpoint_time_of(&status)};
    uint64_t hash = hash_of(path, contents->is_folder ? &(struct stat){0} : &status);
    if (contents->is_folder)
        walk_folder(path, contents, &hash);
    contents->stamp = 1 + (int64_t)(hash % (FIELD_MAX - 1));
    if (!marker || !contents->is_folder)
        return 0;
    if (!format_into(marker_path, sizeof(marker_path), "%s/%s", path, marker))
        return ENAMETOOLONG;
    if (stat(marker_path, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : errno;
    contents->marked_at = later(checkpoint_time_of(&status), 1);
    return 0;
}

static enum name_kind classify(const char *path, const char *pattern)
{
    char copy[PATH_MAX];

    /* A pattern may end in a slash. */
    (void)format_into(copy, sizeof(copy), "%s", pattern);
    while (ends_with(copy, "/"))
        copy[strlen(copy) - 1] = '\0';
    return name_classify(base_name(path), base_name(copy));
}

void checkpoint_list_related(const char *pattern, enum name_kind least, struct strlist *paths)
{
    char copy[PATH_MAX], all[PATH_MAX];
    glob_t found = {0};

    if (format_into(copy, sizeof(copy), "%s", pattern) &&
        format_into(all, sizeof(all), "%s/*", dirname(copy)))
        (void)glob(all, GLOB_NOSORT | GLOB_TILDE | GLOB_PERIOD, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        if (classify(path, pattern) >= least)
            strlist_add(paths, "%s", starts_with(path, "./") ? path + 2 : path);
    }
    globfree(&found);
}

bool checkpoint_may_be_unfinished(const char *path, const char *pattern, const char *marker,
                                  bool was_open)
{
    bool has_last_name = classify(path, pattern) == NAME_MATCH;
    struct checkpoint_contents contents;

    if (checkpoint_examine(path, marker, &contents) != 0 ||
        (has_last_name && (!contents.is_folder || contents.marked_at >= contents.changed_at)))
        return false;
    return was_open || llabs(clock_wall() - contents.changed_at) < SAVE_PAUSE_MAX;
}

char *checkpoint_find_unfinished(const char *pattern, const char *marker)
{
    struct strlist paths = {0};
    const char *newest = NULL;
    int64_t newest_at = 0;
    char *found = NULL;

    checkpoint_list_related(pattern, NAME_TWIN, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        struct stat status;
        if (stat(paths.items[i], &status) == 0 && checkpoint_time_of(&status) > newest_at) {
            newest = paths.items[i];
            newest_at = checkpoint_time_of(&status);
        }
    }
    if (newest && checkpoint_may_be_unfinished(newest, pattern, marker, false))
        replace_string(&found, newest);
    strlist_free(&paths);
    return found;
}
