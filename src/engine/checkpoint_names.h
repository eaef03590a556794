/* What the name of a file tells of a checkpoint. Pure. */
#ifndef RANKUP_ENGINE_CHECKPOINT_NAMES_H
#define RANKUP_ENGINE_CHECKPOINT_NAMES_H

#include <stdbool.h>

/* How an entry of the checkpoints' folder stands to the last part of the pattern. */
enum name_kind {
    NAME_UNRELATED,
    NAME_ANONYMOUS, /* a temporary name that does not tell what it will become, as tmpa8x_3k */
    NAME_TWIN,      /* a match's temporary name, as step-3.pt.tmp */
    NAME_MATCH,
};

enum name_kind name_classify(const char *name, const char *pattern);
/* For a match of the whole pattern. What the pattern spells out does not count. */
bool name_is_temporary(const char *path, const char *pattern);
/* Whether it is a log or a lock, which stays open, and changes without a save. */
bool name_is_log(const char *name);

#endif
