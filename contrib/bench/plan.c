/*
 * How long the plan for 16 GPU ranks on 256 CPUs takes, loading aside. The peer, in the same run,
 * is hwloc_distrib, which only splits CPUs.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "../../tests/unit/fixture.h"
#include "place/plan.h"

enum { RANKS = 16, ROUNDS = 201 };
enum contender { PLAN, DISTRIB, CONTENDERS };

static double now_us(void)
{
    struct timespec now;

    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool plan_once(struct machine *machine, const json_t *tasks)
{
    const struct place_options options = {0};
    const struct place_request request = {.options = &options, .job_nodes = 1};
    struct error err;
    json_t *plan = plan_make(machine, &request, tasks, NULL, &err);
    bool made = plan != NULL;

    json_decref(plan);
    return made;
}

static bool distribute_once(const struct machine *machine)
{
    hwloc_obj_t root = hwloc_get_root_obj(machine->topology);
    hwloc_cpuset_t sets[RANKS] = {0};
    int result = hwloc_distrib(machine->topology, &root, 1, sets, RANKS, INT_MAX, 0);

    for (int rank = 0; rank < RANKS; rank++)
        hwloc_bitmap_free(sets[rank]);
    return result == 0;
}

int main(void)
{
    static const char *const names[] = {"rankup's plan", "hwloc_distrib"};
    static double times[CONTENDERS][ROUNDS];
    struct machine *machine = fixture_load(fixture_named("sixteen-gpus"));
    json_t *tasks = json_array();

    for (int rank = 0; rank < RANKS; rank++)
        (void)json_array_append_new(tasks, json_pack("{ss}", "cpus", "0-255"));
    for (int round = 0; round < ROUNDS; round++) {
        for (int who = 0; who < CONTENDERS; who++) {
            double start = now_us();
            if (!(who == PLAN ? plan_once(machine, tasks) : distribute_once(machine)))
                return 1;
            times[who][round] = now_us() - start;
        }
    }
    for (int who = CONTENDERS - 1; who >= 0; who--) {
        qsort(times[who], ROUNDS, sizeof(double), compare_doubles);
        printf("%-14s median %6.1f us (quartiles %.1f to %.1f), %.0f times hwloc_distrib\n",
               names[who], times[who][ROUNDS / 2], times[who][ROUNDS / 4],
               times[who][3 * ROUNDS / 4], times[who][ROUNDS / 2] / times[DISTRIB][ROUNDS / 2]);
    }
    json_decref(tasks);
    machine_free(machine);
    return 0;
}
