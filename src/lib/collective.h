/*
 * Agreement among a job's ranks, in rounds: each reports, rank 0 evaluates, and all get one
 * verdict. The keeper counts each rank's rounds, so that a later program never sees an earlier
 * one's keys.
 */
#ifndef RANKUP_LIB_COLLECTIVE_H
#define RANKUP_LIB_COLLECTIVE_H

#include "lib/identity.h"
#include "lib/kvs_client.h"
#include "util/text.h"

struct collective {
    const struct identity *identity;
    const char *scope; /* keeps apart the rounds of different uses */
    /*
     * If set, it is called with a failed round's reason: on one rank, before the others get it. The
     * loss of the keeper is announced by each rank that meets it.
     */
    void (*announce)(const struct error *reason);
    struct kvs_client kvs;
    char host[256];
    long round;    /* the number of the latest round in this scope; -1 without a keeper */
    json_t *hosts; /* rank 0's: the host of each rank that has ever reported, else null */
};

struct round {
    const char *purpose;         /* ends the words "did not come" */
    json_t *report;              /* the round takes the reference */
    const struct error *problem; /* if it has a status, the round fails on all ranks */
    /* Runs on rank 0, with the reports by rank. Without one, the verdict is an empty object. */
    json_t *(*evaluate)(const struct collective *collective, const json_t *reports, void *context,
                        struct error *err);
    void *context;
    int64_t deadline; /* for rank 0 to come; once it has, its own counts for all */
};

int collective_open(struct collective *collective, const struct identity *identity,
                    const char *scope, struct error *err);
void collective_close(struct collective *collective);
/* Sets collective->round. */
int collective_begin_round(struct collective *collective, struct error *err);
/* Gives the verdict. */
json_t *collective_finish_round(struct collective *collective, const struct round *round,
                                struct error *err);

/*
 * Adds a line for each distinct string in notes, which is by rank: "ranks 0-3 on n1: NOTE". Entries
 * that are not strings are left out. Gives the number of distinct strings.
 */
int collective_list_notes(const json_t *hosts, const json_t *notes, struct text *lines);

#endif
