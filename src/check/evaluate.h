/* What rank 0 concludes from the ranks' reports. Pure. */
#ifndef RANKUP_CHECK_EVALUATE_H
#define RANKUP_CHECK_EVALUATE_H

#include <jansson.h>
#include <stdbool.h>

#include "util/error.h"
#include "util/text.h"

/* A speed below this part of its peers' median is slow. Half the PCIe lanes give 50%. */
enum { SLOW_PERCENT = 60 };

/* What the reports of the first round show of the job. */
struct shape {
    int most_local_ranks;
    bool has_gpus;
    bool alike; /* all nodes have the same number of ranks and the same model of GPU */
};

/* hosts and reports are by rank. Adds warnings, a line each, that do not make the job unsound. */
int evaluate_identities(const json_t *hosts, const json_t *reports, struct shape *shape,
                        struct text *warnings, struct error *err);
/*
 * A report is an array of figures, {"what", "kind", "speed"}, with speeds in GB/s. Only figures of
 * one kind are compared. Adds warnings, a line each, of the slow ones.
 */
int evaluate_speeds(const json_t *hosts, const json_t *reports, const char *advice,
                    struct text *warnings, struct error *err);

/* Whether a node tries to reach the one at that distance: all up to 16, then powers of two. */
bool evaluate_probes_distance(int distance);
/*
 * The ring of nodes is measured in two or three passes, each of disjoint pairs of neighbours. Gives
 * the node's pair in that pass, or -1.
 */
int evaluate_pair_of(int node, int nodes, int pass);
enum { PAIR_PASSES = 3 };

#endif
