/* Which GPUs the tasks have, as their drivers, device cgroups and lists tell. */
#include "planning.h"

#include "place/driver.h"
#include "util/file.h"
#include "util/json.h"

TEST(a_device_cgroup_renumbers_by_pci_order_not_by_minor)
{
    static const int minors[] = {2, 3, 0, 1, 7, 6, 5, 4};
    char root[] = "/tmp/rankup-driver.XXXXXX", name[96], contents[256];

    assert_non_null(mkdtemp(root));
    for (int gpu = 0; gpu < 8; gpu++) {
        (void)format_into(name, sizeof(name), "proc/driver/nvidia/gpus/0000:%02x:00.0/information",
                          0x10 + 8 * gpu);
        (void)format_into(
            contents, sizeof(contents),
            "Model: \t\t A100\nGPU UUID: \t GPU-%s%d\nBus Location: \t 00000000:%02X:00.0\n"
            "Device Minor: \t %d\nGPU Excluded:\t %s\n",
            gpu == 5 ? "????" : "feed", gpu, 0x10 + 8 * gpu, minors[gpu], gpu == 7 ? "Yes" : "No");
        write_driver_file(root, name, contents);
    }
    on("a100-bare");
    assert_int_equal(driver_describe_gpus(machine, root, tasks, true, &err), 0);
    remove_tree(root);
    assert_int_equal(machine->gpu_count, 7);
    assert_string_equal(machine->gpus[4].uuid, "GPU-feed4");
    assert_string_equal(machine->gpus[5].uuid, "");
    add_tasks(2, ALL_CPUS, "0,1");
    set_task(-1, "device_files", json_string(" nvidia0 nvidia3 "));
    assert_true(make_plan());
    assert_string_equal(column("pci"), "0000:18:00.0 0000:20:00.0");
    assert_warnings(NULL);

    /* --gpus-per-task: each task has a cgroup of its own, and its GPU is number 0. */
    set_task(-1, "CUDA_VISIBLE_DEVICES", json_string("0"));
    set_task(0, "device_files", json_string(" nvidia7 "));
    set_task(1, "device_files", json_string(" nvidia0 "));
    assert_true(make_plan());
    assert_string_equal(column("mems"), "7 1");
    assert_string_equal(column("index"), "0 0");
    assert_string_equal(column("env"), "{} {}");
    assert_warnings(WORDS("--gpu-bind=none, or from Slurm 23.11 --gres-flags=allow-task-sharing"));
}

/* Adds a task whose device cgroup lets it read these KFD nodes, each a digit, and no others. */
static void add_amd_task(const char *nodes, const char *rocr, const char *cuda)
{
    static const int buses[] = {0x20, 0x10, 0x28, 0x18};
    char root[] = "/tmp/rankup-driver.XXXXXX", name[96], contents[256];
    int rank = (int)json_array_size(tasks);
    struct text files = {0};

    assert_non_null(mkdtemp(root));
    write_driver_file(root, "sys/class/kfd/kfd/topology/nodes/0/properties",
                      "simd_count 0\nlocation_id 0\n");
    for (; *nodes; nodes++) {
        int i = *nodes - '0';
        (void)format_into(name, sizeof(name), "sys/class/kfd/kfd/topology/nodes/%d/properties",
                          9 + i);
        (void)format_into(
            contents, sizeof(contents),
            "simd_count 440\nlocation_id %d\ndomain 0\ndrm_render_minor %d\nunique_id %d\n",
            buses[i] << 8, 128 + i, 255 + i);
        write_driver_file(root, name, contents);
        (void)format_into(name, sizeof(name), "dev/dri/renderD%d", 128 + i);
        write_driver_file(root, name, "");
    }
    driver_list_device_files(root, &files);
    add_tasks(1, ALL_CPUS, cuda);
    set_task(rank, "device_files", json_string(text_view(&files)));
    set_task(rank, "amd_gpus", driver_list_amd_gpus(root));
    if (rocr)
        set_task(rank, "ROCR_VISIBLE_DEVICES", json_string(rocr));
    text_free(&files);
    remove_tree(root);
}

static void describe_and_plan(bool whole_truth)
{
    assert_int_equal(driver_describe_gpus(machine, "/nonexistent", tasks, whole_truth, &err), 0);
    assert_true(make_plan());
}

TEST(amd_gpus_count_in_the_order_of_their_driver)
{
    on("amd");
    for (int i = 0; i < 3; i++)
        add_amd_task("012", NULL, NULL);
    describe_and_plan(true);
    assert_string_equal(column("pci"), "0000:20:00.0 0000:10:00.0 0000:28:00.0");
    assert_string_equal(machine->gpus[0].uuid, "GPU-00000000000000ff");
}

TEST(amd_tasks_in_cgroups_of_their_own_each_keep_their_gpu)
{
    /* With and without CUDA's variable beside ROCm's, --visible-gpus own, and a topology file. */
    for (int variant = 0; variant < 8; variant++) {
        on("amd");
        add_amd_task("2", "0", variant & 1 ? "0" : NULL);
        add_amd_task("1", "0", variant & 1 ? "0" : NULL);
        options.visible = variant & 2 ? VISIBLE_OWN : VISIBLE_ALL;
        describe_and_plan(variant & 4);
        assert_string_equal(column("pci"), "0000:28:00.0 0000:10:00.0");
        assert_string_equal(column("mems"), "2 3");
        assert_string_equal(column("ROCR_VISIBLE_DEVICES"), variant & 1 ? "0 0" : "- -");
        assert_string_equal(column("HIP_VISIBLE_DEVICES"), variant & 1 ? "null null" : "- -");
        assert_warnings(WORDS("a device cgroup hides"));
    }
}

TEST(a_list_is_not_cut_for_gpus_that_the_inventory_lacks)
{
    on("amd");
    add_amd_task("0", "0", "0");
    add_amd_task("1", "0", "0");
    set_task(1, "amd_gpus", json_array());
    describe_and_plan(true);
    assert_string_equal(column("pci"), "0000:20:00.0 null");
    assert_string_equal(column("ROCR_VISIBLE_DEVICES"), "0 0");
    assert_warnings(WORDS("a device cgroup hides", "cannot tell where GPU 0 sits"));

    /* A container for each task, in which NVIDIA's driver lists only the planner's GPU. */
    on("a100-bare");
    machine->gpu_count = 1;
    machine->gpus[0].minor = 0;
    add_tasks(2, ALL_CPUS, "0");
    set_task(0, "device_files", json_string(" nvidia0 "));
    set_task(1, "device_files", json_string(" nvidia5 "));
    assert_true(make_plan());
    assert_string_equal(column("pci"), "0000:10:00.0 null");
    assert_string_equal(column("env"), "{} {}");
}

TEST(device_files_count_as_gpus_only_without_an_inventory)
{
    on("no-gpu");
    add_tasks(1, ALL_CPUS, NULL);
    set_task(0, "device_files", json_string(" nvidia4 nvidia5 renderD128 nvidia-cap2 "));
    assert_true(make_plan());
    assert_string_equal(column("index"), "0,1");
    machine->gpus[machine->gpu_count++] = (struct gpu){.minor = 0};
    assert_true(make_plan());
    assert_string_equal(column("index"), "");
}

TEST(an_empty_list_of_amd_gpus_is_noted)
{
    for (char *const *name =
             WORDS("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES");
         *name; name++) {
        char note[64];
        on("amd");
        add_tasks(2, ALL_CPUS, NULL);
        set_task(-1, *name, json_string(""));
        assert_true(make_plan());
        assert_string_equal(column("gpus"), " ");
        (void)format_into(note, sizeof(note), "note: %s is empty", *name);
        assert_warnings(WORDS(note));
        set_task(-1, *name, json_string("-1"));
        assert_true(make_plan());
        assert_warnings(NULL);
    }
}

TEST(mig_instances_are_never_joined)
{
    const char *const cases[][3] = {
        {"MIG-a", "MIG-b", "- -"},
        {"MIG-a,MIG-b", "MIG-a,MIG-b", "MIG-a MIG-b"},
        {"GPU-abc1", "MIG-b", "- -"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        on("a100");
        add_tasks(1, ALL_CPUS, cases[i][0]);
        add_tasks(1, ALL_CPUS, cases[i][1]);
        options.bind = BIND_NONE;
        assert_true(make_plan());
        assert_string_equal(column("CUDA_VISIBLE_DEVICES"), cases[i][2]);
        assert_string_equal(column("index"), "0 0");
        assert_string_equal(column("mig"), "true true");
        assert_warnings(NULL);
    }
    set_task(0, "CUDA_VISIBLE_DEVICES", json_string("MIG-b"));
    assert_false(make_plan());
    assert_contains(err.text, "2 ranks on this node would share 1 GPU");
}

TEST(mig_instances_of_one_gpu_differ_in_their_device_files)
{
    on("a100");
    for (int gpu = 0; gpu < 8; gpu++)
        machine->gpus[gpu].minor = gpu;
    for (int rank = 0; rank < 2; rank++) {
        char root[] = "/tmp/rankup-driver.XXXXXX";
        struct text files = {0};
        assert_non_null(mkdtemp(root));
        write_driver_file(root, "dev/nvidia6", "");
        write_driver_file(
            root, rank ? "dev/nvidia-caps/nvidia-cap30" : "dev/nvidia-caps/nvidia-cap21", "");
        driver_list_device_files(root, &files);
        remove_tree(root);
        add_tasks(1, ALL_CPUS, rank ? "MIG-b" : "MIG-a");
        set_task(rank, "device_files", json_string(text_view(&files)));
        text_free(&files);
    }
    assert_true(make_plan());
    assert_string_equal(column("pci"), "0000:40:00.0 0000:40:00.0");
    assert_warnings(NULL);
    set_task(-1, "CUDA_VISIBLE_DEVICES", json_string("0"));
    assert_true(make_plan());
    assert_string_equal(column("index"), "0 0");
}

/* How many lines say that GPUs are idle. */
static int count_idle_lines(bool notes_only)
{
    const json_t *lines = json_object_get(plan, "warnings");
    int count = 0;

    for (size_t i = 0; i < json_array_size(lines); i++) {
        const char *line = json_string_value(json_array_get(lines, i));
        if (!strstr(line, "no rank drives"))
            continue;
        assert_true(!notes_only || starts_with(line, "note: "));
        count++;
    }
    return count;
}

TEST(idle_gpus_are_said_for_any_counts_wherever_they_sit)
{
    static const char *const lists[] = {"0", "0,1", "0,1,2", "0,1,2,3", "0,1,2,3,4"};

    for (int placed = 0; placed < 2; placed++) {
        on(placed ? "a100" : "no-gpu");
        for (int gpus = 1; gpus <= 5; gpus++) {
            json_array_clear(tasks);
            for (int ranks = 1; ranks <= gpus; ranks++) {
                add_tasks(1, ALL_CPUS, lists[gpus - 1]);
                options.gpus_per_rank = 0;
                assert_true(make_plan());
                assert_int_equal(count_idle_lines(ranks == 1), ranks < gpus);
                options.gpus_per_rank = COUNT_AUTO;
                assert_true(make_plan());
                assert_int_equal(count_idle_lines(false), gpus % ranks != 0);
            }
        }
    }
    on("a100");
    add_tasks(1, ALL_CPUS, NULL);
    request.per_node = true;
    assert_true(make_plan());
    assert_warnings(NULL);
}

TEST(gpus_of_the_step_that_are_in_no_list_are_noted)
{
    on("a100");
    add_tasks(1, ALL_CPUS, "3");
    add_tasks(1, ALL_CPUS, "1");
    set_task(-1, "step_gpus", json_integer(2));
    assert_true(make_plan());
    assert_warnings(NULL);
    set_task(-1, "step_gpus", json_integer(3));
    assert_true(make_plan());
    assert_warnings(WORDS("note: no rank drives or sees 1 of the 3 GPUs"));
}

/* Adds a task whose list has count names of the form PREFIXn, from first on. */
static void add_task_with_list(const char *prefix, int first, int count)
{
    struct text list = {0};

    for (int i = 0; i < count; i++)
        text_add(&list, "%s%s%d", i ? "," : "", prefix, first + i);
    add_tasks(1, ALL_CPUS, text_view(&list));
    text_free(&list);
}

static const json_t *last_gpu(void)
{
    const json_t *ranks = json_object_get(plan, "ranks");
    const json_t *gpus = json_object_get(json_array_get(ranks, json_array_size(ranks) - 1), "gpus");

    return json_array_get(gpus, json_array_size(gpus) - 1);
}

TEST(a_node_may_have_256_gpus_and_1024_ranks)
{
    on_machine(fixture_load_switch(256, NULL, 0, &err));
    add_tasks(256, ALL_CPUS, NULL);
    assert_true(make_plan());
    assert_int_equal(int_in(last_gpu(), "index"), 255);
    add_tasks(1024 - 256, ALL_CPUS, NULL);
    assert_false(make_plan());
    assert_contains(err.text, "1024 ranks on this node would share 256 GPUs");
    options.share_gpus = true;
    assert_true(make_plan());
    assert_string_equal(string_in(last_gpu(), "pci"), machine->gpus[255].pci);
}

TEST(one_gpu_more_is_refused_whoever_lists_it)
{
    assert_null(fixture_load_switch(257, NULL, 0, &err));
    assert_contains(err.text, "more GPUs than the limit of 256");
    for (int count = 256; count <= 257; count++) {
        on("no-gpu");
        add_task_with_list("MIG-", 0, count);
        assert_int_equal(make_plan(), count == 256);
        assert_true(
            plan ? int_in(last_gpu(), "index") == 255
                 : strstr(err.text, "CUDA_VISIBLE_DEVICES lists more GPUs than the limit of 256") !=
                       NULL);

        on("no-gpu");
        add_task_with_list("MIG-", 0, 200);
        add_task_with_list("MIG-", 200, count - 200);
        assert_int_equal(make_plan(), count == 256);
        assert_true(plan || strstr(err.text, "ranks have more GPUs than the limit of 256"));

        on("no-gpu");
        add_tasks(1, ALL_CPUS, NULL);
        json_t *listed = json_array();
        for (int i = 0; i < count; i++)
            json_array_append_new(
                listed, json_pack("[osii]", json_sprintf("%04x:01:00.0", i), "", i, 128 + i));
        set_task(0, "amd_gpus", listed);
        assert_int_equal(driver_describe_gpus(machine, "/nonexistent", tasks, true, &err),
                         count == 256 ? 0 : -1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_device_cgroup_renumbers_by_pci_order_not_by_minor),
        cmocka_unit_test(amd_gpus_count_in_the_order_of_their_driver),
        cmocka_unit_test(amd_tasks_in_cgroups_of_their_own_each_keep_their_gpu),
        cmocka_unit_test(a_list_is_not_cut_for_gpus_that_the_inventory_lacks),
        cmocka_unit_test(device_files_count_as_gpus_only_without_an_inventory),
        cmocka_unit_test(an_empty_list_of_amd_gpus_is_noted),
        cmocka_unit_test(mig_instances_are_never_joined),
        cmocka_unit_test(mig_instances_of_one_gpu_differ_in_their_device_files),
        cmocka_unit_test(idle_gpus_are_said_for_any_counts_wherever_they_sit),
        cmocka_unit_test(gpus_of_the_step_that_are_in_no_list_are_noted),
        cmocka_unit_test(a_node_may_have_256_gpus_and_1024_ranks),
        cmocka_unit_test(one_gpu_more_is_refused_whoever_lists_it),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    forget();
    return failed;
}
