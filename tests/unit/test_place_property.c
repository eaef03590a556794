/* Random machines, pools and rank counts, against the rules that every plan must keep. */
#include "unit.h"

#include "fixture.h"
#include "place/kernel.h"
#include "place/plan.h"

enum { MACHINES = 150, PLANS_EACH = 20, RANKS_MAX = 16 };

static struct fixture random_fixture(uint64_t *seed)
{
    struct fixture fixture = {0};
    int *const fields[] = {&fixture.packages,        &fixture.nodes_per_package,
                           &fixture.caches_per_node, &fixture.cores_per_cache,
                           &fixture.threads,         &fixture.stride};
    const int most[] = {3, 4, 2, 5, 2, 2};

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = 1 + random_below(seed, most[i]);
    fixture.gpus = random_below(seed, 9);
    fixture.gpu_memory = random_below(seed, 4) == 0;
    for (int gpu = 0; gpu < fixture.gpus; gpu++)
        fixture.gpu_node[gpu] = random_below(seed, fixture.packages * fixture.nodes_per_package);
    return fixture;
}

/* Each CPU is in it by chance, so some cores are granted only in part. */
static hwloc_bitmap_t random_pool(const struct machine *machine, uint64_t *seed)
{
    hwloc_const_cpuset_t all = hwloc_topology_get_topology_cpuset(machine->topology);
    hwloc_bitmap_t pool = hwloc_bitmap_alloc();
    int percent = random_below(seed, 3) ? 1 + random_below(seed, 100) : 100;

    for (int cpu = -1; (cpu = hwloc_bitmap_next(all, cpu)) >= 0;) {
        if (random_below(seed, 100) < percent)
            (void)hwloc_bitmap_set(pool, (unsigned)cpu);
    }
    if (hwloc_bitmap_iszero(pool))
        (void)hwloc_bitmap_set(pool, (unsigned)hwloc_bitmap_last(all));
    return pool;
}

static int cores_in(const struct machine *machine, hwloc_const_cpuset_t cpus)
{
    int count = 0;

    for (int i = 0; i < machine->core_count; i++)
        count += hwloc_bitmap_intersects(machine->cores[i].cpus, cpus);
    return count;
}

static void check_whole_cores(const struct machine *machine, hwloc_const_cpuset_t pool,
                              hwloc_const_cpuset_t cpus)
{
    hwloc_bitmap_t granted = hwloc_bitmap_alloc();

    for (int i = 0; i < machine->core_count; i++) {
        (void)hwloc_bitmap_and(granted, machine->cores[i].cpus, pool);
        assert_true(!hwloc_bitmap_intersects(granted, cpus) ||
                    hwloc_bitmap_isincluded(granted, cpus));
    }
    hwloc_bitmap_free(granted);
}

static void check_plan(const struct fixture *fixture, const struct machine *machine,
                       hwloc_const_cpuset_t pool, const json_t *plan, int bind)
{
    const json_t *ranks = json_object_get(plan, "ranks");
    int count = (int)json_array_size(ranks);
    int pool_cores = cores_in(machine, pool);
    hwloc_bitmap_t taken = hwloc_bitmap_alloc(), cpus = hwloc_bitmap_alloc();
    struct error err;

    for (int local = 0; local < count; local++) {
        const json_t *rank = json_array_get(ranks, (size_t)local);
        const json_t *mems = json_object_get(rank, "mems");
        assert_int_equal(
            cpu_list_parse(json_string_value(json_object_get(rank, "cpus")), cpus, &err), 0);
        assert_false(hwloc_bitmap_iszero(cpus));
        assert_true(hwloc_bitmap_isincluded(cpus, pool));
        check_whole_cores(machine, pool, cpus);
        if (pool_cores >= count)
            assert_false(hwloc_bitmap_intersects(cpus, taken));
        if (bind == BIND_AUTO)
            assert_true(2 * count * cores_in(machine, cpus) >= pool_cores);
        (void)hwloc_bitmap_or(taken, taken, cpus);
        if (fixture->gpus && count > 1) {
            assert_int_equal(json_array_size(mems), 1);
            assert_int_equal(json_integer_value(json_array_get(mems, 0)),
                             fixture->gpu_node[local % fixture->gpus]);
        }
    }
    if (!fixture->gpus)
        assert_true(hwloc_bitmap_isequal(taken, pool));
    /* No core next to a driven GPU lies idle. */
    for (int gpu = 0; gpu < fixture->gpus && gpu < count; gpu++) {
        (void)hwloc_bitmap_and(cpus, machine->gpus[gpu].scopes[SCOPE_NEAR], pool);
        assert_true(hwloc_bitmap_isincluded(cpus, taken));
    }
    hwloc_bitmap_free(taken);
    hwloc_bitmap_free(cpus);
}

static void try_one_plan(const struct fixture *fixture, struct machine *machine, uint64_t *seed)
{
    struct place_options options = {.bind = random_below(seed, 2) ? BIND_AUTO : BIND_NEAR,
                                    .share_gpus = true};
    const struct place_request request = {.options = &options, .job_nodes = 1};
    hwloc_bitmap_t pool = random_pool(machine, seed);
    json_t *tasks = json_array();
    struct error err;
    char *list = cpu_list_format(pool);

    for (int ranks = 1 + random_below(seed, RANKS_MAX); ranks > 0; ranks--)
        json_array_append_new(tasks, json_pack("{ss}", "cpus", list));
    json_t *plan = plan_make(machine, &request, tasks, NULL, &err);
    json_t *again = plan_make(machine, &request, tasks, NULL, &err);
    assert_true(json_equal(plan, again));
    check_plan(fixture, machine, pool, plan, options.bind);
    json_decref(plan);
    json_decref(again);
    json_decref(tasks);
    free(list);
    hwloc_bitmap_free(pool);
}

TEST(every_plan_keeps_the_rules)
{
    uint64_t seed = 20261225;

    for (int round = 0; round < MACHINES; round++) {
        struct fixture fixture = random_fixture(&seed);
        struct machine *machine = fixture_load(&fixture);
        assert_int_equal(machine->gpu_count, fixture.gpus);
        for (int i = 0; i < PLANS_EACH; i++)
            try_one_plan(&fixture, machine, &seed);
        machine_free(machine);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_plan_keeps_the_rules),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
