#include "unit.h"

#include "shim/engine.h"
#include "shim/placeholders.h"

static struct engine engine;
static struct error err;

static const struct facts rank_5 = {
    .rank = 5,
    .world_size = 8,
    .local_rank = 1,
    .local_world_size = 4,
    .node_rank = 1,
    .nodes = 2,
    .interface = "ib0",
    .master_addr = "fd00::1",
    .master_port = 4000,
    .job = "7",
    .step = "0",
    .run_id = "7.0-ab",
};

static void prepare(struct facts facts, char *const *arguments, char *const *variables)
{
    struct strlist inherited = list_of(variables);
    struct options options;
    json_t *placement =
        json_loads("{\"cpus\":\"4-7\",\"cores\":4,\"gpus\":[{\"index\":1}],\"nics\":[\"a\",\"b\"],"
                   "\"env\":{\"CUDA_VISIBLE_DEVICES\":\"2,3\",\"HIP_VISIBLE_DEVICES\":null}}",
                   0, NULL);

    facts.placement = placement;
    options_init(&options);
    assert_true(options_parse(&options, arguments, &err) >= 0);
    options.command = WORDS("/bin/sh");
    assert_int_equal(engine_prepare(&engine, &facts, &options, &inherited, &err), 0);
    options_free(&options);
    strlist_free(&inherited);
    json_decref(placement);
}

static void assert_environment(char *const *expected)
{
    for (; *expected; expected++) {
        char name[64];
        const char *value = strchr(*expected, '=');
        (void)format_into(name, sizeof(name), "%.*s", (int)strcspn(*expected, "="), *expected);
        const char *got = env_get(&engine.env, name);
        if (!value != !got || (value && strcmp(value + 1, got) != 0))
            fail_msg("wanted %s, and it is %s", *expected, got ? got : "unset");
    }
}

TEST(identity_overwrites_stale_values)
{
    prepare(rank_5, WORDS("--"),
            WORDS("RANK=0", "MASTER_ADDR=old", "TORCHELASTIC_USE_AGENT_STORE=True",
                  "RANKUP_NCCL_ID=00", "RANKUP_SEED=1", "NCCL_COMM_ID=a:1",
                  "TORCHELASTIC_ERROR_FILE=/old", "HIP_VISIBLE_DEVICES=0", "PMIX_MCA_gds=ds21"));
    assert_environment(WORDS(
        "RANK=5", "WORLD_SIZE=8", "LOCAL_RANK=1", "LOCAL_WORLD_SIZE=4", "GROUP_RANK=1",
        "GROUP_WORLD_SIZE=2", "ROLE_RANK=5", "ROLE_NAME=default", "ROLE_WORLD_SIZE=8",
        "NODE_RANK=1", "LOCAL_SIZE=4", "CROSS_RANK=1", "CROSS_SIZE=2", "MASTER_ADDR=fd00::1",
        "MASTER_PORT=4000", "TORCHELASTIC_RESTART_COUNT=0", "TORCHELASTIC_MAX_RESTARTS=0",
        "TORCHELASTIC_RUN_ID=7.0-ab", "TORCHELASTIC_USE_AGENT_STORE=False", "PMIX_MCA_gds=hash",
        "RANKUP_LOCAL_RANK=1", "RANKUP_DEVICES=1", "RANKUP_CPUS=4-7", "RANKUP_NICS=a,b",
        "CUDA_VISIBLE_DEVICES=2,3", "HIP_VISIBLE_DEVICES", "RANKUP_NCCL_ID", "RANKUP_NCCL_VERSION",
        "RANKUP_SEED", "NCCL_COMM_ID", "TORCHELASTIC_ERROR_FILE"));
}

TEST(defaults_yield_to_the_user)
{
    char *const *own =
        WORDS("PYTHONUNBUFFERED=", "CUDA_DEVICE_ORDER=FASTEST_FIRST",
              "TORCH_NCCL_ASYNC_ERROR_HANDLING=0", "OMP_NUM_THREADS=3", "GLOO_SOCKET_IFNAME=x",
              "NCCL_SOCKET_IFNAME=y", "JAX_COORDINATOR_ADDRESS=z:1", "JAX_LOCAL_DEVICE_IDS=0");

    prepare(rank_5, WORDS("--"), NULL);
    assert_environment(WORDS(
        "PYTHONUNBUFFERED=1", "CUDA_DEVICE_ORDER=PCI_BUS_ID", "TORCH_NCCL_ASYNC_ERROR_HANDLING=1",
        "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=ib0", "JAX_COORDINATOR_ADDRESS=[fd00::1]:4003",
        "JAX_LOCAL_DEVICE_IDS=1", "NCCL_SOCKET_IFNAME", "OMP_PROC_BIND", "NCCL_IB_HCA"));
    prepare(rank_5, WORDS("--interface", "ib0"), own);
    assert_environment(own);
}

TEST(options_shape_the_environment)
{
    prepare(rank_5,
            WORDS("--interface=ib0", "--threads=cores", "--visible-gpus=own", "--env",
                  "RANK=r%{rank}", "--unset", "WORLD_SIZE", "--env", "A=1", "--unset", "A",
                  "--unset", "B", "--env", "B="),
            WORDS("OMP_NUM_THREADS=9"));
    assert_environment(WORDS("NCCL_SOCKET_IFNAME==ib0", "OMP_NUM_THREADS=4", "LOCAL_RANK=0",
                             "RANKUP_LOCAL_RANK=1", "RANK=r5", "WORLD_SIZE", "A", "B="));
}

TEST(a_launcher_gets_the_node_and_no_worker_identity)
{
    struct facts facts = rank_5;

    facts.per_node = true;
    prepare(facts, WORDS("--"), WORDS("RANK=3", "LOCAL_RANK=3"));
    assert_environment(WORDS("NODE_RANK=1", "MASTER_PORT=4000", "RANK", "LOCAL_RANK", "WORLD_SIZE",
                             "OMP_NUM_THREADS", "TORCHELASTIC_RUN_ID", "JAX_LOCAL_DEVICE_IDS"));
    engine_free(&engine);
}

TEST(placeholders_expand_and_all_else_passes)
{
    const char *const cases[][2] = {
        {"%{rank}/%{world_size}:%{local_rank}/%{local_world_size}", "5/8:1/4"},
        {"%{node_rank} %{nodes} [%{master_addr}]:%{master_port}", "1 2 [fd00::1]:4000"},
        {"%{job}.%{step} %{run_id} %{attempt}", "7.0 7.0-ab 0"},
        {"%{array_job}_%{array_task}", "7_0"},
        {"%%{rank} %%{ %%%{rank}", "%{rank} %{ %%{rank}"},
        {"${rank} {rank} %rank %{RANK} %{nope} %{rank %{} %% %s %", NULL},
        {"%{%{rank}}", "%{5}"},
        {"\xff\n\"'", NULL},
        {"", NULL},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct strlist out = {0};
        assert_int_equal(placeholders_expand(&rank_5, WORDS((char *)cases[i][0]), true, &out, &err),
                         0);
        assert_string_equal(out.items[0], cases[i][cases[i][1] != NULL]);
        strlist_free(&out);
    }
}

TEST(a_placeholder_without_a_value_drops_its_flag_or_fails)
{
    struct strlist out = {0};

    assert_int_equal(placeholders_expand(&rank_5,
                                         WORDS("--a=%{resume}", "x", "-d=%{device}", "--s=%{seed}"),
                                         true, &out, &err),
                     0);
    assert_int_equal(out.count, 1);
    for (char *const *bad = WORDS("%{device}", "--d=cuda:%{device}", "--d=%{device}x",
                                  "d=%{device}", "--=%{device}");
         *bad; bad++) {
        assert_int_equal(placeholders_expand(&rank_5, WORDS(*bad), true, &out, &err), -1);
        assert_contains(err.text, "--flag=%{device}");
    }
    strlist_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identity_overwrites_stale_values),
        cmocka_unit_test(defaults_yield_to_the_user),
        cmocka_unit_test(options_shape_the_environment),
        cmocka_unit_test(a_launcher_gets_the_node_and_no_worker_identity),
        cmocka_unit_test(placeholders_expand_and_all_else_passes),
        cmocka_unit_test(a_placeholder_without_a_value_drops_its_flag_or_fails),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
