/* --resume: which checkpoint a job starts from. */
#ifndef RANKUP_ENGINE_RESUME_H
#define RANKUP_ENGINE_RESUME_H

#include "util/error.h"

/*
 * Replaces *path, which the caller frees, with the last match in version order, or NULL. With a
 * marker, only folders that hold it count. A folder that cannot be read is a failure, not "none".
 */
int resume_pick(const char *pattern, const char *marker, char **path, struct error *err);
/* Fails unless this node sees it too. A network file system is given a few seconds. */
int resume_check(const char *path, const char *marker, struct error *err);

#endif
