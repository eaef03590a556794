#include "place/kernel.h"

#include <errno.h>
#include <hwloc.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/json.h"
#include "util/memory.h"
#include "util/number.h"
#include "util/strlist.h"
#include "util/text.h"

enum { WORD_BITS = sizeof(unsigned long) * CHAR_BIT, NUMA_NODES_MAX = 1024 };

struct cpu_mask {
    unsigned long words[CPUS_MAX / WORD_BITS];
};

struct node_mask {
    unsigned long words[NUMA_NODES_MAX / WORD_BITS];
};

int cpu_list_parse(const char *list, hwloc_bitmap_t set, struct error *err)
{
    struct strlist ranges = {0};
    int result = 0;

    hwloc_bitmap_zero(set);
    strlist_add_split(&ranges, list, ',');
    for (size_t i = 0; result == 0 && i < ranges.count; i++) {
        char *range = ranges.items[i];
        char *dash = strchr(range, '-');
        long first, last;
        if (!range[strspn(range, " ")])
            continue;
        if (dash)
            *dash = '\0';
        if (!parse_number(range, 0, CPUS_MAX - 1, &first) ||
            !parse_number(dash ? dash + 1 : range, first, CPUS_MAX - 1, &last))
            result = fail(err, "'%s' is not a list of CPUs from 0 to %d, such as 0-15,32-47", list,
                          CPUS_MAX - 1);
        else
            must_succeed(hwloc_bitmap_set_range(set, (unsigned)first, (int)last));
    }
    strlist_free(&ranges);
    return result;
}

char *cpu_list_format(hwloc_const_bitmap_t set)
{
    char *list = NULL;

    must_succeed(hwloc_bitmap_list_asprintf(&list, set));
    return list;
}

char *kernel_get_cpus(struct error *err)
{
    struct cpu_mask mask = {0};

    if (sched_getaffinity(0, sizeof(mask), (void *)&mask) < 0) {
        error_set(err, STATUS_FAILED, "cannot read the CPU mask: %s", strerror(errno));
        return NULL;
    }
    hwloc_bitmap_t set = must_have(hwloc_bitmap_alloc());
    must_succeed(hwloc_bitmap_from_ulongs(set, COUNT_OF(mask.words), mask.words));
    char *list = cpu_list_format(set);
    hwloc_bitmap_free(set);
    return list;
}

static int set_cpus(const char *list, struct error *err)
{
    struct cpu_mask mask;
    hwloc_bitmap_t set = must_have(hwloc_bitmap_alloc());
    int result = cpu_list_parse(list, set, err);

    if (result == 0 && (hwloc_bitmap_to_ulongs(set, COUNT_OF(mask.words), mask.words) < 0 ||
                        sched_setaffinity(0, sizeof(mask), (void *)&mask) < 0))
        result = fail(err, "the kernel refuses the CPU binding (%s); --bind none does without",
                      strerror(errno));
    hwloc_bitmap_free(set);
    return result;
}

int place_apply_cpus(const json_t *rank, struct error *err)
{
    const char *wanted = string_in(rank, "cpus");

    if (!wanted || !flag_in(rank, "bind"))
        return 0;
    char *got = set_cpus(wanted, err) < 0 ? NULL : kernel_get_cpus(err);
    int result = got ? 0 : -1;
    if (got && strcmp(got, wanted) != 0)
        result = fail(err, "the kernel granted only some of the planned CPUs, since the ranks are "
                           "in different cpusets; --bind none keeps the inherited masks");
    free(got);
    return result;
}

static long get_policy(int *mode, struct node_mask *nodes)
{
    return syscall(SYS_get_mempolicy, mode, nodes->words, NUMA_NODES_MAX + 1UL, NULL, 0UL);
}

bool kernel_has_memory_policy(void)
{
    struct node_mask nodes;
    int mode = MPOL_DEFAULT;

    return get_policy(&mode, &nodes) == 0 && mode != MPOL_DEFAULT;
}

int place_apply_memory(const json_t *rank, struct error *err)
{
    const char *policy = string_in(rank, "mempolicy");
    const json_t *mems = json_object_get(rank, "mems");
    struct node_mask wanted = {0}, got = {0};
    int got_mode = MPOL_DEFAULT;

    if (!policy || strcmp(policy, "inherited") == 0)
        return 0;
    int mode = strcmp(policy, "bind") == 0 ? MPOL_BIND : MPOL_PREFERRED;
    for (size_t i = 0; i < json_array_size(mems); i++) {
        json_int_t node = json_integer_value(json_array_get(mems, i));
        if (node >= 0 && node < NUMA_NODES_MAX)
            wanted.words[node / WORD_BITS] |= 1UL << node % WORD_BITS;
    }
    if (syscall(SYS_set_mempolicy, mode, wanted.words, NUMA_NODES_MAX + 1UL) < 0 ||
        get_policy(&got_mode, &got) < 0)
        return fail(err, "the kernel refuses the memory policy (%s); --membind none does without",
                    strerror(errno));
    if (got_mode != mode || memcmp(&got, &wanted, sizeof(got)) != 0)
        return fail(err, "the kernel granted only some of the planned NUMA nodes; --membind none "
                         "does without");
    return 0;
}

int place_raise_memlock(struct error *err)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        if (setrlimit(RLIMIT_MEMLOCK, &limit) == 0)
            return 0;
    }
    return fail(err, "cannot raise the limit on locked memory: %s", strerror(errno));
}
