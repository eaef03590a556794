#include "failover/pool.h"

#include <stdlib.h>
#include <string.h>

#include "bootstrap/node_list.h"
#include "util/memory.h"
#include "util/text.h"

int pool_open(struct pool *pool, const char *node_list, const char *own,
              const struct request *request, struct error *err)
{
    *pool = (struct pool){0};
    if (!node_list || !node_list_expand(node_list, &pool->names))
        return fail(err, "this is no Slurm job; run rankup-failover in a batch script");
    int count = (int)pool->names.count, spares = request->spare_nodes;
    int needed = request->min_nodes ? request->min_nodes : 1;
    if (count - spares < needed)
        return fail(err,
                    "the job has %d node%s, too few for %d spare%s and %d to train on; give sbatch "
                    "--nodes=%d or more",
                    count, plural(count), spares, plural(spares), needed, spares + needed);
    pool->roles = allocate((size_t)count, sizeof(*pool->roles));
    pool->own = pool_find(pool, own);
    pool->least = request->min_nodes ? request->min_nodes : count - spares;
    if (spares && pool->own >= 0)
        pool->roles[pool->own] = NODE_SPARE;
    for (int node = count - 1; pool_count(pool, NODE_SPARE) < spares; node--)
        pool->roles[node] = NODE_SPARE;
    return 0;
}

int pool_find(const struct pool *pool, const char *name)
{
    for (size_t node = 0; name && node < pool->names.count; node++) {
        if (strcmp(pool->names.items[node], name) == 0)
            return (int)node;
    }
    return -1;
}

int pool_count(const struct pool *pool, enum role role)
{
    int count = 0;

    for (size_t node = 0; node < pool->names.count; node++)
        count += pool->roles[node] == role;
    return count;
}

int pool_drop(struct pool *pool, int node)
{
    bool was_active = pool->roles[node] == NODE_ACTIVE;
    int spare = -1;

    pool->roles[node] = NODE_DROPPED;
    for (int other = 0; was_active && other < (int)pool->names.count; other++) {
        if (pool->roles[other] == NODE_SPARE && (spare < 0 || spare == pool->own))
            spare = other;
    }
    if (spare >= 0)
        pool->roles[spare] = NODE_ACTIVE;
    return spare;
}

int pool_pick_for_guard(const struct pool *pool, int tries)
{
    int count = (int)pool->names.count;

    for (int i = 0; i < count; i++) {
        int node = count - 1 - (tries + i) % count;
        if (node != pool->own && pool->roles[node] != NODE_DROPPED)
            return node;
    }
    return -1;
}

void pool_free(struct pool *pool)
{
    strlist_free(&pool->names);
    free(pool->roles);
    *pool = (struct pool){0};
}
