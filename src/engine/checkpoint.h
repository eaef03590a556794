/* Looks at checkpoints on the file system, and changes nothing. Each call may hang with it. */
#ifndef RANKUP_ENGINE_CHECKPOINT_H
#define RANKUP_ENGINE_CHECKPOINT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "engine/checkpoint_names.h"
#include "util/clock.h"
#include "util/strlist.h"

/* A save of several files is taken to go on until it has paused for this long. */
enum { SAVE_PAUSE_MAX = 2 * SECOND };

/* Times are of the file system's clock, in milliseconds since 1970. Logs do not count. */
struct checkpoint_contents {
    bool is_folder;
    bool is_empty;       /* it holds no byte */
    bool lacks_metadata; /* it has the shards of torch.distributed.checkpoint, but not that file */
    int64_t stamp;       /* see struct checkpoint_choice */
    int64_t changed_at;
    int64_t marked_at; /* when its marker was written, or 0 */
};

int64_t checkpoint_time_of(const struct stat *status);
/* Gives 0, or an errno value. marker may be NULL. */
int checkpoint_examine(const char *path, const char *marker, struct checkpoint_contents *contents);
/* Adds what the pattern matches, and the entries beside it that are of that kind or above. */
void checkpoint_list_related(const char *pattern, enum name_kind least, struct strlist *paths);
/*
 * For a checkpoint in which no file is open: whether its writer may be between two files, or
 * about to rename it. was_open: one was, within SAVE_PAUSE_MAX.
 */
bool checkpoint_may_be_unfinished(const char *path, const char *pattern, const char *marker,
                                  bool was_open);
/* The newest checkpoint if that holds of it, or NULL. The caller frees it. */
char *checkpoint_find_unfinished(const char *pattern, const char *marker);

#endif
