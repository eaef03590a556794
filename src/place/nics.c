#include "place/nics.h"

#include <stdlib.h>
#include <string.h>

struct nearest {
    unsigned char nics[NICS_MAX];
    int count;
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

static void find_nearest(const struct machine *machine, hwloc_obj_t anchor, struct nearest *nearest)
{
    for (int nic = 0, deepest = -1; nic < machine->nic_count; nic++) {
        int depth = depth_of_common_ancestor(anchor, machine->nics[nic].device);
        if (depth > deepest) {
            deepest = depth;
            *nearest = (struct nearest){0};
        }
        if (depth == deepest)
            nearest->nics[nearest->count++] = (unsigned char)nic;
    }
}

int nics_assign(const struct machine *machine, struct nic_user *users, int count, struct error *err)
{
    struct nearest *nearest = allocated(calloc((size_t)count + 1, sizeof(*nearest)), err);

    if (!nearest)
        return -1;
    for (int i = 0; i < count; i++)
        find_nearest(machine, users[i].anchor, &nearest[i]);
    for (int i = 0; machine->nic_count && i < count; i++) {
        int position = 0;
        int sharers = 1;
        for (int other = 0; other < count; other++) {
            bool shares = other != i && memcmp(&nearest[other], &nearest[i], sizeof(*nearest)) == 0;
            sharers += shares;
            position += shares && other < i;
        }
        int nth = position * nearest[i].count / sharers;
        do
            users[i].nics[nearest[i].nics[nth++]] = true;
        while (nth < (position + 1) * nearest[i].count / sharers);
    }
    free(nearest);
    return 0;
}
