/* --resume: which checkpoint a job starts from. */
#ifndef RANKUP_ENGINE_RESUME_H
#define RANKUP_ENGINE_RESUME_H

#include "proto/checkpoint.h"

struct resume_query {
    const char *pattern;
    const char *marker; /* if not NULL, only folders that hold it count */
    enum resume_use use;
    const int64_t *rejected; /* the stamps of those that attempts have failed to start from */
    int rejected_count;
};

/*
 * Chooses the last whole match in version order. The caller frees the path and the notes. A folder
 * that cannot be read is a failure, not "none".
 */
int resume_pick(const struct resume_query *query, struct checkpoint_choice *choice,
                struct error *err);
/* Fails unless this node sees it too. A network file system is given a few seconds. */
int resume_check(const char *path, const char *marker, struct error *err);

#endif
