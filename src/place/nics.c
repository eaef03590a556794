#include "place/nics.h"

#include <stdlib.h>
#include <string.h>

#include "util/memory.h"

/* Generations and widths of a link differ by half, so a smaller difference is only its coding. */
enum { FAST_PERCENT = 75 };

struct nic_list {
    unsigned char nics[NICS_MAX];
    int count;
};

/* The users that have the same nearest NICs. */
struct group {
    struct nic_list nearest;
    int size;
    int served;
};

_Static_assert(NICS_MAX <= 256, "an index fits a byte");

/* hwloc's own depths mean nothing for PCI objects. */
static int depth_of(hwloc_obj_t object)
{
    int depth = 0;

    while ((object = object->parent))
        depth++;
    return depth;
}

static int depth_of_common_ancestor(hwloc_obj_t a, hwloc_obj_t b)
{
    int depth_a = depth_of(a);
    int depth_b = depth_of(b);

    while (a != b) {
        if (depth_a >= depth_b) {
            a = a->parent;
            depth_a--;
        } else {
            b = b->parent;
            depth_b--;
        }
    }
    return depth_a;
}

static void find_nearest(const struct machine *machine, hwloc_obj_t anchor,
                         struct nic_list *nearest)
{
    for (int nic = 0, deepest = -1; nic < machine->nic_count; nic++) {
        /* A port that was down may be up by now, so that only settles a tie. */
        int depth = 2 * depth_of_common_ancestor(anchor, machine->nics[nic].device) +
                    !machine->nics[nic].was_down;
        if (depth > deepest) {
            deepest = depth;
            *nearest = (struct nic_list){0};
        }
        if (depth == deepest)
            nearest->nics[nearest->count++] = (unsigned char)nic;
    }
}

/* One of unknown speed may be the fastest or the slowest, so those are a list of their own. */
static void pick_fast(const struct machine *machine, const struct nic_list *nearest,
                      struct nic_list *fast, struct nic_list *unknown)
{
    double best = 0, best_infiniband = 0;
    bool unknown_infiniband = false;

    for (int i = 0; i < nearest->count; i++) {
        const struct nic *nic = &machine->nics[nearest->nics[i]];
        if (nic->speed > best)
            best = nic->speed;
        if (nic->infiniband && nic->speed > best_infiniband)
            best_infiniband = nic->speed;
        unknown_infiniband |= nic->infiniband && nic->speed <= 0;
    }
    double least = best * FAST_PERCENT / 100;
    for (int i = 0; i < nearest->count; i++) {
        const struct nic *nic = &machine->nics[nearest->nics[i]];
        /* Ethernet beside InfiniBand that is as fast is another network, usually the storage's. */
        if (nic->speed <= 0 && (nic->infiniband || !unknown_infiniband))
            unknown->nics[unknown->count++] = nearest->nics[i];
        else if (nic->speed > 0 && nic->speed >= least &&
                 (nic->infiniband || best_infiniband < least))
            fast->nics[fast->count++] = nearest->nics[i];
    }
}

static void take_share(const struct nic_list *list, const struct group *group, hwloc_bitmap_t nics)
{
    int first = group->served * list->count / group->size;
    int end = (group->served + 1) * list->count / group->size;

    for (int nth = first; nth < list->count && (nth == first || nth < end); nth++)
        must_succeed(hwloc_bitmap_set(nics, list->nics[nth]));
}

void nics_assign(const struct machine *machine, const struct nic_user *users, int count,
                 hwloc_bitmap_t *nics_by_rank)
{
    struct group *groups = allocate((size_t)count, sizeof(*groups));
    int *group_of = allocate((size_t)count, sizeof(*group_of));

    for (int i = 0; i < count; i++) {
        struct nic_list nearest = {0};
        struct group *group = groups;
        find_nearest(machine, users[i].anchor, &nearest);
        while (group->size && memcmp(&group->nearest, &nearest, sizeof(nearest)) != 0)
            group++;
        group->nearest = nearest;
        group->size++;
        group_of[i] = (int)(group - groups);
    }
    for (int i = 0; i < count; i++) {
        struct group *group = &groups[group_of[i]];
        struct nic_list fast = {0}, unknown = {0};
        pick_fast(machine, &group->nearest, &fast, &unknown);
        take_share(&fast, group, nics_by_rank[users[i].rank]);
        take_share(&unknown, group, nics_by_rank[users[i].rank]);
        group->served++;
    }
    free(group_of);
    free(groups);
}
