/* The options, and the one table that parses and describes them. */
#ifndef RANKUP_OPTIONS_OPTIONS_H
#define RANKUP_OPTIONS_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "options/torchrun.h"
#include "options/watch_options.h"
#include "place/explain.h"
#include "place/request.h"
#include "util/error.h"
#include "util/strlist.h"
#include "util/text.h"

enum answer { ANSWER_NOT_GIVEN, ANSWER_YES, ANSWER_NO };
/* Silent is for a step that the plugin binds unasked: it gets no warnings either. */
enum verbosity { VERBOSITY_SILENT = -2, VERBOSITY_QUIET, VERBOSITY_NORMAL, VERBOSITY_VERBOSE };

enum store_kind { STORE_ENGINE, STORE_RANKUP };
enum { RESTARTS_MAX = 10000 };
enum { SEED_NONE = -2, SEED_RANDOM = -1 };

/* A count is 0 if not given, and COUNT_AUTO for its word. */
struct options {
    int local_ranks;
    int per_node; /* enum answer */
    struct place_options place;
    int threads;
    char *interface;
    int port;
    int store; /* enum store_kind */
    bool loopback;
    int auth;   /* enum auth_mode */
    char *nccl; /* "auto" or NULL, "on", "off", or a library */
    int64_t start_timeout;
    int64_t seed;
    char *resume;
    char *resume_marker;
    struct watch_options watch;
    int64_t grace;
    bool probe;
    bool check;
    struct strlist env_edits; /* in order; see env_edit */
    int explain;              /* enum explain_format */
    bool strict;
    int verbosity; /* enum verbosity */
    bool help;
    bool version;
    struct strlist notes;            /* of words that were read otherwise than a shell would */
    const struct torchrun *torchrun; /* NULL unless this is rankup-torchrun */
    char *const *command;            /* borrowed; its first entry is NULL if there is none */
};

void options_init(struct options *options);
/* Applies the leading options. Gives how many words they and any "--" took, or -1. */
int options_parse(struct options *options, char *const *words, struct error *err);
/* Checks what only shows once all sources are read. */
int options_check(const struct options *options, struct error *err);
/* Whether each task stays as the parent of its engine. */
bool options_watch(const struct options *options);
/* Adds the options that all ranks of a job must share, as a user would write them. */
void options_list_shared(const struct options *options, struct strlist *list);
void options_describe(struct text *help);
void options_free(struct options *options);

#endif
