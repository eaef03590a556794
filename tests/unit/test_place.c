#include "planning.h"

#include "place/explain.h"

TEST(ranks_sit_by_their_gpus_not_by_their_numbers)
{
    on("a100");
    add_tasks(8, ALL_CPUS, NULL);
    options.bind = BIND_NEAR;
    assert_true(make_plan());
    assert_string_equal(column("mems"), "3 3 1 1 7 7 5 5");
    assert_string_equal(column("cpus"),
                        "48-55,176-183 56-63,184-191 16-23,144-151 24-31,152-159 "
                        "112-119,240-247 120-127,248-255 80-87,208-215 88-95,216-223");
    assert_string_equal(column("index"), "0 1 2 3 4 5 6 7");
    assert_string_equal(column("nics"), "mlx5_0 mlx5_1 mlx5_2 mlx5_3 mlx5_4 mlx5_5 mlx5_6 mlx5_7");
    assert_warnings(NULL);
    options.bind = BIND_AUTO;
    assert_true(make_plan());
    assert_string_equal(column("cores"), "16 16 16 16 16 16 16 16");
    assert_contains(column("cpus"), "32-39,48-55,160-167,176-183 ");
}

TEST(gpu_memory_and_empty_nodes_are_never_chosen)
{
    on("grace-hopper");
    add_tasks(4, ALL_CPUS, NULL);
    options.membind = MEMBIND_STRICT;
    assert_true(make_plan());
    assert_string_equal(column("cpus"), "0-71 72-143 144-215 216-287");
    assert_string_equal(column("mems"), "0 1 2 3");
    assert_string_equal(column("mempolicy"), "bind bind bind bind");
    on("memoryless");
    add_tasks(2, ALL_CPUS, NULL);
    options.bind = BIND_NEAR;
    assert_true(make_plan());
    assert_string_equal(column("cpus"), "4-7 12-15");
    assert_string_equal(column("mems"), "0 3");
}

TEST(cpu_numbers_may_be_sparse)
{
    on("sparse");
    add_tasks(2, ALL_CPUS, NULL);
    assert_true(make_plan());
    assert_string_equal(column("cpus"), "32,40,48,56,96,104,112,120 0,8,16,24,64,72,80,88");
}

TEST(without_gpus_cores_split_along_numa_and_cache_lines)
{
    on("no-gpu");
    add_tasks(4, "0-23", NULL);
    assert_true(make_plan());
    assert_string_equal(column("cpus"), "0-5 6-11 12-17 18-23");
    assert_string_equal(column("mems"), "0 1 2 3");
    on("no-gpu");
    add_tasks(2, "0-2,6-8,9", NULL);
    assert_true(make_plan());
    assert_string_equal(column("cpus"), "0-2 6-9");
}

TEST(a_lone_task_keeps_everything_unless_told)
{
    on("a100");
    add_tasks(1, "0-127", NULL);
    assert_true(make_plan());
    assert_string_equal(column("cpus"), "0-127");
    assert_string_equal(column("index"), "0,1,2,3,4,5,6,7");
    assert_string_equal(column("mempolicy"), "inherited");
    assert_warnings(WORDS("note: 1 rank has 8 GPUs, so no rank drives 7"));
    options = (struct place_options){.gpus_per_rank = 2, .bind = BIND_NEAR};
    assert_true(make_plan());
    assert_string_equal(column("cpus"), "48-63");
    assert_warnings(WORDS("no rank drives 6 of the node's 8 GPUs"));
}

TEST(far_cores_are_used_with_one_warning)
{
    for (int ranks = 1; ranks <= 2; ranks++) {
        on("96-cores");
        add_tasks(ranks, "0-7", ranks == 1 ? "0" : "0,1");
        assert_true(make_plan());
        assert_string_equal(column("cpus"), ranks == 1 ? "0-7" : "0-3 4-7");
        assert_warnings(WORDS("no core near"));
    }
}

TEST(a_starved_rank_is_topped_up_to_half_a_share)
{
    on("a100");
    add_tasks(2, "48-63,64-79,112", "0,4");
    assert_true(make_plan());
    assert_string_equal(column("cpus"), "48-63 64-79,112");
    on("a100");
    add_tasks(2, "32-63,112", "0,4");
    assert_true(make_plan());
    assert_string_equal(column("cores"), "24 9");
    assert_string_equal(column("cpus"), "40-63 32-39,112");
}

TEST(too_few_cores_are_shared_or_warned_of)
{
    on("a100");
    add_tasks(4, "16,48", "0,1,2,3");
    assert_true(make_plan());
    assert_string_equal(column("cpus"), "48 48 16 16");
    assert_warnings(WORDS("4 ranks share 2 cores"));
    on("a100");
    add_tasks(2, "16,48", "0,2");
    assert_true(make_plan());
    assert_warnings(WORDS("only one core"));
}

TEST(good_or_chosen_masks_are_kept)
{
    const char *const cases[][3] = {
        {"48-49", "16-20", "48-49 16-20"},
        {"16-20", "48-49", "48-49 16-20"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        on("a100");
        add_tasks(1, cases[i][0], "0,2");
        add_tasks(1, cases[i][1], "0,2");
        assert_true(make_plan());
        assert_string_equal(column("cpus"), cases[i][2]);
        assert_string_equal(column("bind"), i ? "true true" : "false false");
    }
    set_task(-1, "user_cpus", json_true());
    set_task(0, "user_memory", json_true());
    assert_true(make_plan());
    assert_string_equal(column("cpus"), "16-20 48-49");
    assert_string_equal(column("mempolicy"), "inherited preferred");
}

TEST(visible_devices_read_as_cuda_reads_them)
{
    /* The variable; the two ranks' NUMA nodes; what the engines get; a warning. */
    const char *const cases[][4] = {
        {"4,2", "7 1", "- -", NULL},
        {" 4, 2,", "7 1", "4,2 4,2", NULL},
        {"\"4,2\"", "7 1", "4,2 4,2", NULL},
        {"4gpu,02", "7 1", "4,2 4,2", NULL},
        {"4,2,-1,1", "7 1", "- -", NULL},
        {"4,2,4", "7 1", "4,2 4,2", "names a GPU twice"},
        {"4,2,8,1", "7 1", "- -", "'8' is beyond"},
        {"4,2,GPU-abc1", "7 1", "- -", "another kind"},
        {"4,2,x", "7 1", "- -", "'x' is no index"},
        {"GPU-abc60000-1111,GPU-abc0", "5 3", "- -", NULL},
        {"gpu-ABC6,GPU-abc0", "5 3", "GPU-abc6,GPU-abc0 GPU-abc6,GPU-abc0", NULL},
        {"GPU-abc6,GPU-abc0,GPU-abc", "5 3", "- -", "fits several"},
        {"GPU-abc6,GPU-abc0,GPU-f", "5 3", "- -", "fits none"},
        {"MIG-GPU-abc6/1/0,MIG-GPU-abc6/2/0", "5 5", "MIG-GPU-abc6/1/0 MIG-GPU-abc6/2/0", NULL},
        {"", "0,1,2,3 4,5,6,7", "- -", NULL},
        {"-1", "0,1,2,3 4,5,6,7", "- -", NULL},
        {"NoDevFiles", "0,1,2,3 4,5,6,7", "- -", NULL},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        on("a100");
        add_tasks(2, ALL_CPUS, cases[i][0]);
        assert_true(make_plan());
        assert_string_equal(column("mems"), cases[i][1]);
        assert_string_equal(column("CUDA_VISIBLE_DEVICES"), cases[i][2]);
        assert_warnings(WORDS((char *)cases[i][3]));
    }
}

TEST(amd_variables_stack)
{
    on("amd");
    add_tasks(2, ALL_CPUS, NULL);
    set_task(-1, "ROCR_VISIBLE_DEVICES", json_string("1,2,3"));
    set_task(-1, "HIP_VISIBLE_DEVICES", json_string("2,0"));
    assert_true(make_plan());
    assert_string_equal(column("mems"), "2 1");
    assert_string_equal(column("env"), "{} {}");
    options.visible = VISIBLE_OWN;
    assert_true(make_plan());
    assert_string_equal(column("ROCR_VISIBLE_DEVICES"), "3 1");
    assert_string_equal(column("HIP_VISIBLE_DEVICES"), "null null");
    /* Slurm's two equal lists would stack to nothing. */
    on("amd");
    add_tasks(2, ALL_CPUS, "2,3");
    set_task(-1, "ROCR_VISIBLE_DEVICES", json_string("2,3"));
    assert_true(make_plan());
    assert_string_equal(column("mems"), "0 2");
    assert_string_equal(column("CUDA_VISIBLE_DEVICES"), "null null");
}

TEST(lists_of_single_tasks_are_joined)
{
    on("a100");
    add_tasks(1, ALL_CPUS, "6");
    add_tasks(1, ALL_CPUS, "1");
    assert_true(make_plan());
    assert_string_equal(column("CUDA_VISIBLE_DEVICES"), "6,1 6,1");
    assert_string_equal(column("index"), "0 1");
    assert_string_equal(column("mems"), "5 3");
    assert_warnings(NULL);
    on("a100");
    add_tasks(1, ALL_CPUS, "0,1");
    add_tasks(1, ALL_CPUS, "2,3");
    assert_true(make_plan());
    assert_string_equal(column("index"), "0,1 2,3");
    assert_warnings(WORDS("--gpus-per-rank auto", "note: 2 ranks have 4 GPUs"));
    options.gpus_per_rank = COUNT_AUTO;
    assert_true(make_plan());
    assert_warnings(WORDS("note: with several GPUs a rank, LOCAL_RANK is not the index"));
    options.visible = VISIBLE_OWN;
    assert_true(make_plan());
    assert_warnings(NULL);
}

TEST(gpus_are_shared_only_on_request)
{
    on("a100");
    add_tasks(3, ALL_CPUS, "0,4");
    assert_false(make_plan());
    assert_contains(err.text, "3 ranks on this node would share 2 GPUs");
    assert_contains(err.text, "NCCL_MULTI_RANK_GPU_ENABLE=1");
    options.share_gpus = true;
    assert_true(make_plan());
    assert_string_equal(column("index"), "0 1 0");
    assert_warnings(WORDS("since ranks share GPUs"));
    assert_warnings(WORDS("%{device}, for set_device and for init_process_group's device_id"));
    options.visible = VISIBLE_OWN;
    assert_true(make_plan());
    assert_string_equal(column("CUDA_VISIBLE_DEVICES"), "0 4 0");
    assert_warnings(NULL);
    options = (struct place_options){.visible = VISIBLE_NONE};
    assert_true(make_plan());
    assert_string_equal(column("env"),
                        "{CUDA_VISIBLE_DEVICES:} {CUDA_VISIBLE_DEVICES:} {CUDA_VISIBLE_DEVICES:}");
    options = (struct place_options){.gpus_per_rank = 3};
    assert_false(make_plan());
    assert_contains(err.text, "--gpus-per-rank is 3, but local rank 0 sees 2 GPUs");
}

TEST(an_unknown_place_is_not_guessed)
{
    on("unplaced");
    add_tasks(2, ALL_CPUS, NULL);
    assert_true(make_plan());
    assert_string_equal(column("cpus"), "0-3 4-7");
    assert_warnings(WORDS("the firmware gives it no NUMA node"));
    on("a100-bare");
    add_tasks(2, "0-127", "GPU-abc6,GPU-abc0");
    assert_true(make_plan());
    assert_string_equal(column("cpus"), "0-63 64-127");
    assert_warnings(WORDS("cannot tell where GPU GPU-abc6 sits"));
    on("a100");
    machine->gpus[3].model++;
    add_tasks(2, "0-127", "0,1");
    set_task(-1, "CUDA_DEVICE_ORDER", json_string("FASTEST_FIRST"));
    assert_true(make_plan());
    assert_warnings(WORDS("cannot tell where GPU 0 sits"));
}

TEST(a_low_memlock_limit_matters_only_with_rdma)
{
    for (int rdma = 0; rdma < 2; rdma++) {
        on(rdma ? "96-cores" : "no-gpu");
        add_tasks(2, ALL_CPUS, NULL);
        set_task(-1, "low_memlock", json_true());
        assert_true(make_plan());
        assert_warnings(rdma ? WORDS("locked memory") : NULL);
    }
}

TEST(a_picture_escapes_the_names_in_it)
{
    struct strlist warnings = {0};
    struct text svg = {0};

    on("memoryless");
    add_tasks(2, ALL_CPUS, NULL);
    request.sketch = true;
    assert_true(make_plan());
    json_t *rows = json_object_get(plan, "ranks");
    json_object_set(json_array_get(rows, 0), "sketch", json_object_get(plan, "sketch"));
    json_object_set_new(json_array_get(rows, 0), "host", json_string("<a&b>"));
    json_object_set_new(json_array_get(rows, 1), "rank", json_integer(1));
    explain_render(EXPLAIN_SVG, rows, &warnings, &svg);
    assert_contains(text_view(&svg), "&#60;a&#38;b&#62; (ranks 0-1)");
    text_free(&svg);
    forget();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_sit_by_their_gpus_not_by_their_numbers),
        cmocka_unit_test(gpu_memory_and_empty_nodes_are_never_chosen),
        cmocka_unit_test(cpu_numbers_may_be_sparse),
        cmocka_unit_test(without_gpus_cores_split_along_numa_and_cache_lines),
        cmocka_unit_test(a_lone_task_keeps_everything_unless_told),
        cmocka_unit_test(far_cores_are_used_with_one_warning),
        cmocka_unit_test(a_starved_rank_is_topped_up_to_half_a_share),
        cmocka_unit_test(too_few_cores_are_shared_or_warned_of),
        cmocka_unit_test(good_or_chosen_masks_are_kept),
        cmocka_unit_test(visible_devices_read_as_cuda_reads_them),
        cmocka_unit_test(amd_variables_stack),
        cmocka_unit_test(lists_of_single_tasks_are_joined),
        cmocka_unit_test(gpus_are_shared_only_on_request),
        cmocka_unit_test(an_unknown_place_is_not_guessed),
        cmocka_unit_test(a_low_memlock_limit_matters_only_with_rdma),
        cmocka_unit_test(a_picture_escapes_the_names_in_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
