/* A dump of an engine's stacks, in the form of Python's faulthandler. */
#ifndef RANKUP_WATCHER_STACKS_H
#define RANKUP_WATCHER_STACKS_H

#include "util/text.h"

/*
 * Pure. Adds the user's own frames of the last thread, which is the main one, as "file:line in
 * function", and its innermost frame if that is a library's. Without frames of the user's, all
 * count. Files below folder, which may be NULL, are named from there.
 */
void stacks_summarize(const char *dump, const char *folder, struct text *own, struct text *inside);
/* Replaces stacks.txt in the folder. It waits for the file system for a second at most. */
int stacks_save(const char *folder, const char *dump, struct error *err);

#endif
