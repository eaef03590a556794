#include "place/cores.h"

#include <limits.h>
#include <stdlib.h>

#include "util/memory.h"

enum { NOBODY = -1 };

struct owners {
    const struct division *division;
    int *owner;           /* by core */
    int *held;            /* by rank: how many cores it has */
    int *free_cores;      /* scratch, by core */
    struct claim *claims; /* a copy to sort */
    int *takers;          /* scratch, by claim or by rank */
};

static void give(struct owners *owners, int core, int rank)
{
    if (owners->owner[core] != NOBODY)
        owners->held[owners->owner[core]]--;
    owners->owner[core] = rank;
    owners->held[rank]++;
}

/*
 * Splits the unowned cores in area (all, for NULL) into even runs, one for each taker. The spare
 * cores go where they do not make a run reach into the next cache.
 */
static void split_evenly(struct owners *owners, hwloc_const_cpuset_t area, int taker_count)
{
    const struct core *cores = owners->division->cores;
    int *free_cores = owners->free_cores;
    int count = 0;

    if (taker_count < 1)
        return;

    for (int core = 0; core < owners->division->core_count; core++) {
        if (owners->owner[core] == NOBODY &&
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
            give(owners, free_cores[next++], owners->takers[taker]);
    }
}

/* Small areas first, so that a wide claim does not take the only cores of a narrow one. */
static int compare_claims(const void *left, const void *right, void *context)
{
    const struct claim *a = left;
    const struct claim *b = right;
    int scope = *(const int *)context;
    int order = hwloc_bitmap_weight(a->scopes[scope]) - hwloc_bitmap_weight(b->scopes[scope]);

    if (!order)
        order = hwloc_bitmap_compare(a->scopes[scope], b->scopes[scope]);
    if (!order)
        order = hwloc_bitmap_compare_first(a->scopes[SCOPE_NEAR], b->scopes[SCOPE_NEAR]);
    return order ? order : a->rank - b->rank;
}

static void share_scope(struct owners *owners, int scope)
{
    struct claim *claims = owners->claims;
    int count = owners->division->claim_count;

    qsort_r(claims, (size_t)count, sizeof(*claims), compare_claims, &scope);
    for (int next = 0; next < count;) {
        hwloc_const_cpuset_t area = claims[next].scopes[scope];
        int takers = 0;
        do
            owners->takers[takers++] = claims[next++].rank;
        while (next < count && hwloc_bitmap_isequal(area, claims[next].scopes[scope]));
        split_evenly(owners, area, takers);
    }
}

/* The narrowest of the rank's scopes that holds the core, or SCOPES. */
static int distance(const struct division *division, int rank, int core)
{
    int nearest = SCOPES;

    for (int i = 0; i < division->claim_count; i++) {
        const struct claim *claim = &division->claims[i];
        for (int scope = 0; claim->rank == rank && scope < nearest; scope++) {
            if (hwloc_bitmap_intersects(claim->scopes[scope], division->cores[core].cpus))
                nearest = scope;
        }
    }
    return nearest;
}

/*
 * The closest core that is free, or whose owner has more than keep: among equally close ones a
 * free one, then one that is far from its owner's GPU, then the richest owner's.
 */
static int best_to_take(const struct owners *owners, int rank, int keep)
{
    const struct division *division = owners->division;
    int best = NOBODY;
    long best_cost = 0;

    for (int core = 0; core < division->core_count; core++) {
        int owner = owners->owner[core];
        if (owner == rank || (owner != NOBODY && owners->held[owner] <= keep))
            continue;
        long loss = owner == NOBODY ? 0 : SCOPES + 1 - distance(division, owner, core);
        long cost = distance(division, rank, core) * (SCOPES + 2L) + loss;
        cost = cost * (division->core_count + 1L) - (owner == NOBODY ? 0 : owners->held[owner]);
        if (best == NOBODY || cost < best_cost) {
            best = core;
            best_cost = cost;
        }
    }
    return best;
}

static void top_up(struct owners *owners, int rank, int target, int keep)
{
    for (int core;
         owners->held[rank] < target && (core = best_to_take(owners, rank, keep)) != NOBODY;)
        give(owners, core, rank);
}

static void divide_disjointly(struct owners *owners)
{
    const struct division *division = owners->division;
    int cores = division->core_count;
    int ranks = division->ranks;
    int half_share = (cores + 2 * ranks - 1) / (2 * ranks);
    int least = division->near_only ? 1 : half_share;

    if (!division->claim_count) {
        for (int rank = 0; rank < ranks; rank++)
            owners->takers[rank] = rank;
        split_evenly(owners, NULL, ranks);
        return;
    }
    for (int scope = 0; scope < (division->near_only ? 1 : SCOPES); scope++)
        share_scope(owners, scope);
    /* A rank with nothing close by loses nothing by taking a whole share of the free cores. */
    int stranded = 0;
    int unowned = cores;
    for (int rank = 0; rank < ranks; rank++) {
        unowned -= owners->held[rank];
        if (!owners->held[rank])
            owners->takers[stranded++] = rank;
    }
    for (int i = 0; i < stranded; i++) {
        int share = unowned / (stranded - i);
        if (stranded < ranks && share > cores / ranks)
            share = cores / ranks;
        top_up(owners, owners->takers[i], share, cores);
        unowned -= share;
    }
    for (int rank = 0; rank < ranks; rank++)
        top_up(owners, rank, least, least);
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

static void add_core(const struct division *division, int core, hwloc_bitmap_t cpus)
{
    must_succeed(hwloc_bitmap_or(cpus, cpus, division->cores[core].cpus));
}

/* The rank with the fewest CPUs of those whose GPU is next to the core, or NOBODY. */
static int poorest_neighbour(const struct division *division, int core,
                             const hwloc_bitmap_t *cpus_by_rank)
{
    int poorest = NOBODY;

    for (int rank = 0; rank < division->ranks; rank++) {
        if (distance(division, rank, core) == SCOPE_NEAR &&
            (poorest == NOBODY ||
             hwloc_bitmap_weight(cpus_by_rank[rank]) < hwloc_bitmap_weight(cpus_by_rank[poorest])))
            poorest = rank;
    }
    return poorest;
}

static void share_cores(const struct division *division, hwloc_bitmap_t *cpus_by_rank)
{
    int *load = allocate((size_t)division->core_count, sizeof(*load));

    for (int rank = 0; rank < division->ranks; rank++)
        add_core(division, core_to_share(division, rank, load), cpus_by_rank[rank]);
    for (int core = 0; core < division->core_count; core++) {
        int rank = load[core] ? NOBODY : poorest_neighbour(division, core, cpus_by_rank);
        if (rank != NOBODY)
            add_core(division, core, cpus_by_rank[rank]);
    }
    free(load);
}

static void give_own_cores(const struct division *division, hwloc_bitmap_t *cpus_by_rank)
{
    size_t takers = (size_t)division->claim_count + (size_t)division->ranks;
    struct owners owners = {
        .division = division,
        .owner = allocate((size_t)division->core_count, sizeof(int)),
        .held = allocate((size_t)division->ranks, sizeof(int)),
        .free_cores = allocate((size_t)division->core_count, sizeof(int)),
        .claims = allocate(takers, sizeof(struct claim)),
        .takers = allocate(takers, sizeof(int)),
    };

    for (int core = 0; core < division->core_count; core++)
        owners.owner[core] = NOBODY;
    for (int i = 0; i < division->claim_count; i++)
        owners.claims[i] = division->claims[i];
    divide_disjointly(&owners);
    for (int core = 0; core < division->core_count; core++) {
        if (owners.owner[core] != NOBODY)
            add_core(division, core, cpus_by_rank[owners.owner[core]]);
    }
    free(owners.owner);
    free(owners.held);
    free(owners.free_cores);
    free(owners.claims);
    free(owners.takers);
}

void cores_divide(const struct division *division, hwloc_bitmap_t *cpus_by_rank)
{
    if (division->core_count < division->ranks)
        share_cores(division, cpus_by_rank);
    else
        give_own_cores(division, cpus_by_rank);
}
