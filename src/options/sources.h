/* Where options come from: rankup.conf, then RANKUP_OPTIONS, then the command line. */
#ifndef RANKUP_OPTIONS_SOURCES_H
#define RANKUP_OPTIONS_SOURCES_H

#include "options/options.h"

/* One option a line. name is for messages. */
int sources_read_conf(struct options *options, const char *name, const char *contents, size_t size,
                      struct error *err);
/* The same from a file, which need not exist. */
int sources_read_file(struct options *options, const char *path, struct error *err);
/* Words split by white space, with quotes and backslashes as in a shell and no expansion. */
int sources_split(const char *value, struct strlist *words, struct error *err);
/* Options in such words. name is for messages. */
int sources_read_words(struct options *options, const char *name, const char *value,
                       struct error *err);
/* The same for RANKUP_OPTIONS. */
int sources_read_variable(struct options *options, const char *value, struct error *err);
/* Reports the first failure, yet reads on, so that --help works with a broken file. */
int sources_read_all(struct options *options, const char *conf_path, const struct strlist *env,
                     char *const *arguments, struct error *err);

#endif
