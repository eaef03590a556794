/*
 * What went wrong or deserves a warning, merged from ranks to their node and from nodes to the
 * job, so that it is printed once. Diagnostics are a JSON object that starts empty.
 */
#ifndef RANKUP_PROTO_DIAGNOSTICS_H
#define RANKUP_PROTO_DIAGNOSTICS_H

#include <jansson.h>

#include "util/error.h"
#include "util/strlist.h"

/* In place of a rank, for what no single one is to blame for. Its host is "". */
enum { DIAGNOSTICS_WHOLE_JOB = -1 };

#define STRICT_PREFIX "--strict makes this warning an error: "

void diagnostics_add_fault(json_t *diagnostics, const char *host, int rank,
                           const struct error *fault);
void diagnostics_add_warning(json_t *diagnostics, const char *host, const char *warning);
/* Ranks with the same text on a topic are counted as one kind; see consistency.h. */
void diagnostics_add_settings(json_t *diagnostics, const char *topic, const char *text,
                              const char *host, int rank);
/* A rank's line of --explain, or its place in a watched job. Takes the reference to row. */
void diagnostics_add_row(json_t *diagnostics, json_t *row);
/* The lowest rank's fault stands for all. Equal warnings become one, which counts its hosts. */
int diagnostics_merge(json_t *diagnostics, const json_t *more, struct error *err);
json_t *diagnostics_merge_all(const json_t *array, struct error *err);
/* Gives -1, with the fault as the reason, if there is one. */
int diagnostics_check(const json_t *diagnostics, struct error *err);
/* The host of the lowest rank with a fault, unless all of the job's ranks have one. Or NULL. */
const char *diagnostics_faulty_host(const json_t *diagnostics, int job_size);
/* Each line says where it applies, unless that is the speaker's host alone. */
void diagnostics_list_warnings(const json_t *diagnostics, const char *speaker,
                               struct strlist *lines);

#endif
