/* The files from which NCCL fills in the variables that are unset. rankup exports none of them. */
#ifndef RANKUP_ENGINE_NCCL_CONF_H
#define RANKUP_ENGINE_NCCL_CONF_H

#include "util/strlist.h"
#include "util/text.h"

/*
 * Pure. Adds the file's NCCL_* settings that settings lacks, exactly as NCCL reads them, and a note
 * for the first line that it reads otherwise than was meant.
 */
void nccl_conf_parse(const char *path, const struct text *contents, struct strlist *settings,
                     struct strlist *notes);
/* Adds what an NCCL with that environment would see: the environment, and below it the files. */
void nccl_conf_read(const struct strlist *env, struct strlist *settings, struct strlist *notes);

#endif
