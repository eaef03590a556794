/* Which NICs each rank gets. */
#include "planning.h"

#include "place/adapters.h"
#include "util/file.h"

#define NICS(...) ((const struct fixture_nic[]){__VA_ARGS__, {0}})

enum { DOWN = 1, INITIALIZING = 2, ACTIVE = 4 };

/* One switch with these NICs, and a GPU for each rank. */
static void on_switch(int ranks, const struct fixture_nic *nics)
{
    int count = 0;

    while (nics[count].name)
        count++;
    on_machine(fixture_load_switch(ranks, nics, count, &err));
    add_tasks(ranks, ALL_CPUS, NULL);
}

static const char *planned_nics(void)
{
    assert_true(make_plan());
    return column("nics");
}

static const char *nics_for(int ranks, const struct fixture_nic *nics)
{
    on_switch(ranks, nics);
    return planned_nics();
}

TEST(every_rank_gets_a_fast_nic_of_the_nearest)
{
    const struct fixture_nic *nics =
        NICS({"slow0", LINK_INFINIBAND, .speed = 3.9}, {"fast0", LINK_RDMA_ETHERNET, .speed = 63},
             {"half", LINK_INFINIBAND, .speed = 31.5}, {"fast1", LINK_RDMA_ETHERNET, .speed = 60.5},
             {"far", LINK_INFINIBAND, .speed = 126, .far = true});

    assert_string_equal(nics_for(1, nics), "fast0,fast1");
    assert_string_equal(nics_for(2, nics), "fast0 fast1");
    assert_string_equal(nics_for(4, nics), "fast0 fast0 fast1 fast1");
    options.visible = VISIBLE_NONE;
    assert_string_equal(planned_nics(), "far far far far");
}

TEST(infiniband_goes_before_ethernet_that_is_no_faster)
{
    for (int speed = 0; speed < 64; speed += 63)
        assert_string_equal(nics_for(2, NICS({"roce", LINK_RDMA_ETHERNET, .speed = speed},
                                             {"ib", LINK_INFINIBAND, .speed = speed},
                                             {"eth", LINK_ETHERNET, .speed = 126})),
                            "ib ib");
}

TEST(a_nic_of_unknown_speed_is_neither_trusted_nor_dropped)
{
    assert_string_equal(nics_for(2, NICS({.name = "a"}, {.name = "b"})), "a b");
    assert_string_equal(nics_for(2, NICS({.name = "a"}, {.name = "b"}, {"known", .speed = 3.9})),
                        "a,known b,known");
}

TEST(a_port_that_a_topology_file_has_as_down_loses_a_tie)
{
    const struct fixture_nic down = {"down", .speed = 63, .port_state = DOWN};

    assert_string_equal(nics_for(2, NICS(down, {"new", .speed = 63, .port_state = INITIALIZING},
                                         {"up", .speed = 16, .port_state = ACTIVE})),
                        "up up");
    assert_string_equal(nics_for(1, NICS(down, {"far", .port_state = ACTIVE, .far = true})),
                        "down");
}

TEST(the_kernel_tells_the_rates_and_the_states_of_the_day)
{
    static const char *const files[][2] = {
        {"infiniband/a/ports/1/state", "4: ACTIVE\n"},
        {"infiniband/a/ports/1/rate", "100 Gb/sec (4X EDR)\n"},
        {"infiniband/b/ports/1/state", "1: DOWN\n"},
        {"infiniband/b/ports/1/rate", "10 Gb/sec (4X SDR)\n"},
        {"infiniband/b/ports/2/state", "4: ACTIVE\n"},
        {"infiniband/b/ports/2/rate", "400 Gb/sec (4X NDR)\n"},
        {"infiniband/c/ports/1/state", "1: DOWN\n"},
        {"infiniband/c/ports/1/rate", "400 Gb/sec (4X NDR)\n"},
        {"net/a/ifindex", "2\n"},
        {"net/a/carrier", "1\n"},
        {"net/a/speed", "100000\n"},
        {"net/b/ifindex", "3\n"},
        {"net/b/carrier", "1\n"},
        {"net/b/speed", "25000\n"},
        {"net/c/ifindex", "4\n"},
        {"net/c/carrier", "0\n"},
        {"net/c/speed", "-1\n"},
        {"net/off/ifindex", "5\n"},
    };
    char root[] = "/tmp/rankup-driver.XXXXXX", name[96];

    assert_non_null(mkdtemp(root));
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        (void)format_into(name, sizeof(name), "sys/class/%s", files[i][0]);
        write_driver_file(root, name, files[i][1]);
    }
    on_switch(2, NICS({"a", .speed = 63}, {"b", .speed = 63, .port_state = DOWN},
                      {"c", .speed = 63, .port_state = ACTIVE}));
    adapters_list(machine, root);
    assert_string_equal(planned_nics(), "b b");
    on_switch(1, NICS({.name = "c"}, {"a", .far = true}, {"eth", .link = LINK_ETHERNET}));
    adapters_list(machine, root);
    assert_string_equal(planned_nics(), "a");
    on_switch(1, NICS({.name = "c"}, {"eth", .link = LINK_ETHERNET}));
    adapters_list(machine, root);
    assert_string_equal(planned_nics(), "eth");
    on_switch(1, NICS({.name = "c"}));
    adapters_list(machine, root);
    assert_string_equal(planned_nics(), "c");
    on_switch(2, NICS({"a", LINK_ETHERNET, .speed = 16}, {"b", LINK_ETHERNET, .speed = 16},
                      {"c", LINK_ETHERNET, .speed = 16}, {"off", LINK_ETHERNET, .speed = 16}));
    adapters_list(machine, root);
    remove_tree(root);
    assert_string_equal(planned_nics(), "a a");
}

TEST(the_first_256_nics_are_considered)
{
    static struct fixture_nic nics[300];
    static char names[COUNT_OF(nics)][8];

    for (int i = 0; i < 257; i++) {
        (void)format_into(names[i], sizeof(names[i]), "n%d", i);
        nics[i] = (struct fixture_nic){.name = names[i]};
    }
    const char *given = nics_for(256, nics);
    assert_true(starts_with(given, "n0 n1 ") && ends_with(given, " n254 n255"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rank_gets_a_fast_nic_of_the_nearest),
        cmocka_unit_test(infiniband_goes_before_ethernet_that_is_no_faster),
        cmocka_unit_test(a_nic_of_unknown_speed_is_neither_trusted_nor_dropped),
        cmocka_unit_test(a_port_that_a_topology_file_has_as_down_loses_a_tie),
        cmocka_unit_test(the_kernel_tells_the_rates_and_the_states_of_the_day),
        cmocka_unit_test(the_first_256_nics_are_considered),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    forget();
    return failed;
}
