#include "place/cores.h"

#include <limits.h>
#include <stdlib.h>

enum { NOBODY = -1 };

struct ledger {
    const struct division *division;
    int *owner;           /* by core */
    int *held;            /* by rank: how many cores it has */
    int *free_cores;      /* scratch, by core */
    struct claim *claims; /* a copy to sort */
    int *takers;          /* scratch, by claim or by rank */
};

static void give(struct ledger *ledger, int core, int rank)
{
    if (ledger->owner[core] != NOBODY)
        ledger->held[ledger->owner[core]]--;
    ledger->owner[core] = rank;
    ledger->held[rank]++;
}

/*
 * Splits the unowned cores in area (all, for NULL) into even runs, one for each taker. The spare
 * cores go where they do not make a run reach into the next cache.
 */
static void split_evenly(struct ledger *ledger, hwloc_const_cpuset_t area, int taker_count)
{
    const struct core *cores = ledger->division->cores;
    int *free_cores = ledger->free_cores;
    int count = 0;

    if (taker_count < 1)
        return;

    for (int core = 0; core < ledger->division->core_count; core++) {
        if (ledger->owner[core] == NOBODY &&
            (!area || hwloc_bitmap_intersects(area, cores[core].cpus)))
            free_cores[count++] = core;
    }
    for (int taker = 0, next = 0, spare = count % taker_count; taker < taker_count; taker++) {
        int end = next + count / taker_count;
        bool at_boundary = end > next && end < count &&
                           cores[free_cores[end - 1]].cache != cores[free_cores[end]].cache;
        if (spare && (!at_boundary || spare == taker_count - taker)) {
            spare--;
            end++;
        }
        while (next < end)
            give(ledger, free_cores[next++], ledger->takers[taker]);
    }
}

/* Small areas first, so that a wide claim does not take the only cores of a narrow one. */
static int compare_claims(const void *left, const void *right, void *context)
{
    const struct claim *a = left;
    const struct claim *b = right;
    int circle = *(const int *)context;
    int order = hwloc_bitmap_weight(a->circles[circle]) - hwloc_bitmap_weight(b->circles[circle]);

    if (!order)
        order = hwloc_bitmap_compare(a->circles[circle], b->circles[circle]);
    if (!order)
        order = hwloc_bitmap_compare_first(a->circles[CIRCLE_NEAR], b->circles[CIRCLE_NEAR]);
    return order ? order : a->rank - b->rank;
}

static void share_circle(struct ledger *ledger, int circle)
{
    struct claim *claims = ledger->claims;
    int count = ledger->division->claim_count;

    qsort_r(claims, (size_t)count, sizeof(*claims), compare_claims, &circle);
    for (int next = 0; next < count;) {
        hwloc_const_cpuset_t area = claims[next].circles[circle];
        int takers = 0;
        do
            ledger->takers[takers++] = claims[next++].rank;
        while (next < count && hwloc_bitmap_isequal(area, claims[next].circles[circle]));
        split_evenly(ledger, area, takers);
    }
}

/* The narrowest of the rank's circles that holds the core, or CIRCLES. */
static int distance(const struct division *division, int rank, int core)
{
    int nearest = CIRCLES;

    for (int i = 0; i < division->claim_count; i++) {
        const struct claim *claim = &division->claims[i];
        for (int circle = 0; claim->rank == rank && circle < nearest; circle++) {
            if (hwloc_bitmap_intersects(claim->circles[circle], division->cores[core].cpus))
                nearest = circle;
        }
    }
    return nearest;
}

/*
 * The closest core that is free, or whose owner has more than keep: among equally close ones a
 * free one, then one that is far from its owner's GPU, then the richest owner's.
 */
static int best_to_take(const struct ledger *ledger, int rank, int keep)
{
    const struct division *division = ledger->division;
    int best = NOBODY;
    long best_cost = 0;

    for (int core = 0; core < division->core_count; core++) {
        int owner = ledger->owner[core];
        if (owner == rank || (owner != NOBODY && ledger->held[owner] <= keep))
            continue;
        long loss = owner == NOBODY ? 0 : CIRCLES + 1 - distance(division, owner, core);
        long cost = distance(division, rank, core) * (CIRCLES + 2L) + loss;
        cost = cost * (division->core_count + 1L) - (owner == NOBODY ? 0 : ledger->held[owner]);
        if (best == NOBODY || cost < best_cost) {
            best = core;
            best_cost = cost;
        }
    }
    return best;
}

static void top_up(struct ledger *ledger, int rank, int target, int keep)
{
    for (int core;
         ledger->held[rank] < target && (core = best_to_take(ledger, rank, keep)) != NOBODY;)
        give(ledger, core, rank);
}

static void divide_disjointly(struct ledger *ledger)
{
    const struct division *division = ledger->division;
    int cores = division->core_count;
    int ranks = division->ranks;
    int half_share = (cores + 2 * ranks - 1) / (2 * ranks);
    int least = division->near_only ? 1 : half_share;

    if (!division->claim_count) {
        for (int rank = 0; rank < ranks; rank++)
            ledger->takers[rank] = rank;
        split_evenly(ledger, NULL, ranks);
        return;
    }
    for (int circle = 0; circle < (division->near_only ? 1 : CIRCLES); circle++)
        share_circle(ledger, circle);
    /* A rank with nothing close by loses nothing by taking a whole share of the free cores. */
    int stranded = 0;
    int unowned = cores;
    for (int rank = 0; rank < ranks; rank++) {
        unowned -= ledger->held[rank];
        if (!ledger->held[rank])
            ledger->takers[stranded++] = rank;
    }
    for (int i = 0; i < stranded; i++) {
        int share = unowned / (stranded - i);
        if (stranded < ranks && share > cores / ranks)
            share = cores / ranks;
        top_up(ledger, ledger->takers[i], share, cores);
        unowned -= share;
    }
    for (int rank = 0; rank < ranks; rank++)
        top_up(ledger, rank, least, least);
}

/*
 * With fewer cores than ranks: the closest core that has less than twice its even load, which
 * again leaves a rank half a share; and of those the least loaded.
 */
static int core_to_share(const struct division *division, int rank, int *load)
{
    int full = (2 * division->ranks + division->core_count - 1) / division->core_count;
    int best = 0;
    int best_cost = INT_MAX;

    for (int core = 0; core < division->core_count; core++) {
        int cost = distance(division, rank, core) * full + load[core];
        if (load[core] < full && cost < best_cost) {
            best = core;
            best_cost = cost;
        }
    }
    load[best]++;
    return best;
}

static int add_core(const struct division *division, int core, hwloc_bitmap_t cpus)
{
    return hwloc_bitmap_or(cpus, cpus, division->cores[core].cpus);
}

/* The rank with the fewest CPUs of those whose GPU is next to the core, or NOBODY. */
static int poorest_neighbour(const struct division *division, int core,
                             const hwloc_bitmap_t *cpus_by_rank)
{
    int poorest = NOBODY;

    for (int rank = 0; rank < division->ranks; rank++) {
        if (distance(division, rank, core) == CIRCLE_NEAR &&
            (poorest == NOBODY ||
             hwloc_bitmap_weight(cpus_by_rank[rank]) < hwloc_bitmap_weight(cpus_by_rank[poorest])))
            poorest = rank;
    }
    return poorest;
}

static int share_cores(const struct division *division, int *load, hwloc_bitmap_t *cpus_by_rank)
{
    int failures = 0;

    for (int rank = 0; rank < division->ranks; rank++)
        failures |= add_core(division, core_to_share(division, rank, load), cpus_by_rank[rank]);
    for (int core = 0; core < division->core_count; core++) {
        int rank = load[core] ? NOBODY : poorest_neighbour(division, core, cpus_by_rank);
        if (rank != NOBODY)
            failures |= add_core(division, core, cpus_by_rank[rank]);
    }
    return failures;
}

static int record(struct ledger *ledger, hwloc_bitmap_t *cpus_by_rank)
{
    const struct division *division = ledger->division;
    int failures = 0;

    if (division->core_count < division->ranks)
        return share_cores(division, ledger->free_cores, cpus_by_rank);
    for (int core = 0; core < division->core_count; core++)
        ledger->owner[core] = NOBODY;
    for (int i = 0; i < division->claim_count; i++)
        ledger->claims[i] = division->claims[i];
    divide_disjointly(ledger);
    for (int core = 0; core < division->core_count; core++) {
        if (ledger->owner[core] != NOBODY)
            failures |= add_core(division, core, cpus_by_rank[ledger->owner[core]]);
    }
    return failures;
}

int cores_divide(const struct division *division, hwloc_bitmap_t *cpus_by_rank, struct error *err)
{
    size_t takers = (size_t)division->claim_count + (size_t)division->ranks;
    struct ledger ledger = {
        .division = division,
        .owner = calloc((size_t)division->core_count, sizeof(int)),
        .held = calloc((size_t)division->ranks, sizeof(int)),
        .free_cores = calloc((size_t)division->core_count, sizeof(int)),
        .claims = calloc(takers, sizeof(struct claim)),
        .takers = calloc(takers, sizeof(int)),
    };
    bool done = ledger.owner && ledger.held && ledger.free_cores && ledger.claims &&
                ledger.takers && record(&ledger, cpus_by_rank) == 0;

    free(ledger.owner);
    free(ledger.held);
    free(ledger.free_cores);
    free(ledger.claims);
    free(ledger.takers);
    return done ? 0 : fail_no_memory(err);
}
