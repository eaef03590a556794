/* The pure parts of librankup and rankup-check. */
#include "unit.h"

#include "check/evaluate.h"
#include "lib/communicator.h"

static struct identity identity;
static struct error err;

static int read_from(char *const *variables)
{
    struct strlist env = list_of(variables);
    int result = identity_read(&identity, &env, &err);

    strlist_free(&env);
    return result;
}

#define FOUR_RANKS "WORLD_SIZE=4", "LOCAL_WORLD_SIZE=2", "GROUP_WORLD_SIZE=2"

TEST(a_lone_program_is_a_job_of_one)
{
    assert_int_equal(read_from(WORDS("RANKUP_DEVICES=3", "SLURM_STEP_NUM_TASKS=1")), 0);
    assert_int_equal(identity.job.world_size, 1);
    assert_int_equal(identity.job.device_count, 0);
    assert_int_equal(read_from(WORDS("SLURM_STEP_NUM_TASKS=2")), -1);
    assert_contains(err.text, "each task would run alone");
}

TEST(the_plan_counts_only_for_rankups_own_worker)
{
    assert_int_equal(read_from(WORDS(FOUR_RANKS, "RANK=3", "LOCAL_RANK=0", "RANKUP_LOCAL_RANK=1",
                                     "RANKUP_DEVICES=0,1", "RANKUP_GPUS=,0000:07:00.0")),
                     0);
    assert_int_equal(identity.job.local_rank, 1);
    assert_int_equal(identity.job.device_count, 2);
    assert_string_equal(identity.pci[0], "");
    assert_string_equal(identity.pci[1], "0000:07:00.0");
    /* torchrun, below a wrapper script that rankup took for a worker. */
    assert_int_equal(read_from(WORDS(FOUR_RANKS, "RANK=3", "LOCAL_RANK=1", "RANKUP_LOCAL_RANK=0",
                                     "RANKUP_DEVICES=0,1")),
                     0);
    assert_int_equal(identity.job.device_count, 0);
    assert_int_equal(identity.first_device, 1);
}

TEST(bad_variables_are_named)
{
    assert_int_equal(read_from(WORDS(FOUR_RANKS, "RANK=4")), -1);
    assert_contains(err.text, "RANK is '4', and must be a number from 0 to 3");
    assert_int_equal(read_from(WORDS("RANK=0")), -1);
    assert_contains(err.text, "WORLD_SIZE is not");
    assert_int_equal(
        read_from(WORDS(FOUR_RANKS, "RANK=0", "RANKUP_LOCAL_RANK=0", "RANKUP_DEVICES=0,x")), -1);
    assert_contains(err.text, "RANKUP_DEVICES is '0,x'");
}

TEST(a_rank_may_have_256_gpus)
{
    struct text devices = {0};

    text_add(&devices, "RANKUP_DEVICES=0");
    for (int count = 2; count <= 257; count++) {
        text_add(&devices, ",%d", count - 1);
        int result = read_from(WORDS(FOUR_RANKS, "RANK=0", "RANKUP_LOCAL_RANK=0", devices.data));
        assert_int_equal(result < 0 ? -1 : identity.job.device_count, count <= 256 ? count : -1);
    }
    assert_contains(err.text, "up to 256");
    text_free(&devices);
}

TEST(pci_addresses_are_compared_as_numbers)
{
    assert_true(pci_equal("0000:3b:00.0", "00000000:3B:00.0"));
    assert_false(pci_equal("0000:3b:00.0", "0001:3b:00.0"));
    assert_false(pci_equal("0000:3b:00.0", "0000:3b:00.1"));
    assert_false(pci_equal("0000:3b:00.0", "0000:3b"));
    assert_false(pci_equal("", ""));
}

TEST(versions_read_as_nvidia_writes_them)
{
    assert_string_equal(nccl_version_text(22809).text, "2.28.9");
    assert_string_equal(nccl_version_text(2708).text, "2.7.8");
}

TEST(each_root_is_the_first_of_an_even_block)
{
    for (int size = 1; size < 1100; size++) {
        int count = (size + 127) / 128;
        assert_int_equal(communicator_root_rank(0, count, size), 0);
        for (int nth = 0; nth < count; nth++) {
            int end = nth + 1 < count ? communicator_root_rank(nth + 1, count, size) : size;
            assert_int_equal(end - communicator_root_rank(nth, count, size),
                             size / count + (nth < size % count));
        }
    }
}

TEST(each_node_is_paired_once_with_each_neighbour)
{
    for (int nodes = 3; nodes < 40; nodes++) {
        for (int node = 0; node < nodes; node++) {
            int next = (node + 1) % nodes, with_next = 0, pairs = 0;
            for (int pass = 0; pass < PAIR_PASSES; pass++) {
                int pair = evaluate_pair_of(node, nodes, pass), members = 0;
                for (int other = 0; other < nodes; other++)
                    members += evaluate_pair_of(other, nodes, pass) == pair;
                assert_true(pair < 0 || members == 2);
                pairs += pair >= 0;
                with_next += pair >= 0 && evaluate_pair_of(next, nodes, pass) == pair;
            }
            assert_int_equal(pairs, 2);
            assert_int_equal(with_next, 1);
        }
    }
}

/* Each row is a kind and a speed. Gives -1, with the warnings in err, if some are slow. */
static int evaluate_speeds_of(const char *reports_text)
{
    json_t *hosts = json_pack("[ssss]", "a", "a", "b", "b");
    json_t *rows = json_loads(reports_text, 0, NULL), *reports = json_array();

    for (size_t rank = 0; rank < json_array_size(rows); rank++) {
        json_t *row = json_array_get(rows, rank);
        json_array_append_new(reports,
                              json_pack("[{sssOsO}]", "what", "it copies", "kind",
                                        json_array_get(row, 0), "speed", json_array_get(row, 1)));
    }
    struct text slow = {0};
    assert_int_equal(evaluate_speeds(hosts, reports, "mend it", &slow, &err), 0);
    int result = slow.length ? -1 : 0;
    error_set(&err, STATUS_FAILED, "%s", text_view(&slow));
    text_free(&slow);
    json_decref(hosts);
    json_decref(rows);
    json_decref(reports);
    return result;
}

TEST(only_the_much_slower_among_equals_are_named)
{
    assert_int_equal(evaluate_speeds_of("[[\"x\",20],[\"x\",12],[\"x\",20],[\"x\",90]]"), 0);
    assert_int_equal(evaluate_speeds_of("[[\"x\",20],[\"x\",20],[\"old\",5],[\"old\",5]]"), 0);
    assert_int_equal(evaluate_speeds_of("[]"), 0);
    assert_int_equal(evaluate_speeds_of("[[\"x\",20],[\"x\",20],[\"x\",11.9],[\"x\",20]]"), -1);
    assert_string_equal(err.text,
                        "rank 2 on b: it copies at 11.9 GB/s, where its peers reach 20; mend it");
    assert_int_equal(evaluate_speeds_of("[[\"x\",10],[\"x\",20]]"), -1);
    assert_contains(err.text, "rank 0 on a:");
}

/* Judges two nodes of two ranks, after one change to rank 3's report. Takes the value. */
static int evaluate_with(const char *key, json_t *value, struct shape *shape, struct text *warnings)
{
    json_t *hosts = json_pack("[ssss]", "a", "a", "b", "b"), *reports = json_array();

    for (int rank = 0; rank < 4; rank++)
        json_array_append_new(reports, json_pack("{sssisisisisisi}", "model", "m", "world_size", 4,
                                                 "nodes", 2, "node", rank / 2, "local_rank",
                                                 rank % 2, "local_size", 2, "gpus", 2));
    json_object_set_new(json_array_get(reports, 3), key, value);
    int result = evaluate_identities(hosts, reports, shape, warnings, &err);
    json_decref(hosts);
    json_decref(reports);
    return result;
}

TEST(a_wrong_identity_is_named)
{
    static const struct {
        const char *key;
        int value;
        const char *message;
    } cases[] = {
        {"world_size", 5, "rank 3 on b: WORLD_SIZE and GROUP_WORLD_SIZE are 5 and 2, but 4 and 2"},
        {"node", 0, "rank 3 on b: GROUP_RANK is 0, as on a"},
        {"local_rank", 0, "rank 3 on b: LOCAL_RANK is 0, as for rank 2"},
        {"local_size", 3, "rank 3 on b: LOCAL_RANK is 1 of 3, but the node has 2"},
        {"gpus", 0, "rank 3 on b: no GPU, unlike other ranks"},
    };
    struct text warnings = {0};
    struct shape shape;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(
            evaluate_with(cases[i].key, json_integer(cases[i].value), &shape, &warnings), -1);
        assert_contains(err.text, cases[i].message);
    }
    assert_int_equal(evaluate_with("model", json_string("other"), &shape, &warnings), 0);
    assert_true(shape.has_gpus && !shape.alike && shape.most_local_ranks == 2 && !warnings.length);
    assert_int_equal(evaluate_with("gpus", json_integer(1), &shape, &warnings), 0);
    assert_true(shape.alike);
    assert_contains(warnings.data, "rank 3 on b: 1 GPU, where other ranks have 2");
    text_free(&warnings);
}

TEST(a_large_jobs_notes_stay_short)
{
    json_t *hosts = json_array(), *notes = json_array();
    struct text lines = {0};

    for (int rank = 0; rank < 8000; rank++) {
        json_array_append_new(hosts, json_sprintf("n%d", rank / 8));
        json_array_append_new(notes, rank < 7000 ? json_string("stuck") : json_sprintf("%d", rank));
    }
    assert_int_equal(collective_list_notes(hosts, notes, &lines), 1001);
    assert_contains(lines.data,
                    "ranks 0-6999 on n0, n1, n2, n3, n4, n5, n6, n7 and 867 more: stuck");
    assert_contains(lines.data, "\nand 993 more");
    assert_true(lines.length < 400);
    text_free(&lines);
    json_decref(hosts);
    json_decref(notes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_program_is_a_job_of_one),
        cmocka_unit_test(the_plan_counts_only_for_rankups_own_worker),
        cmocka_unit_test(bad_variables_are_named),
        cmocka_unit_test(a_rank_may_have_256_gpus),
        cmocka_unit_test(pci_addresses_are_compared_as_numbers),
        cmocka_unit_test(versions_read_as_nvidia_writes_them),
        cmocka_unit_test(each_root_is_the_first_of_an_even_block),
        cmocka_unit_test(each_node_is_paired_once_with_each_neighbour),
        cmocka_unit_test(only_the_much_slower_among_equals_are_named),
        cmocka_unit_test(a_wrong_identity_is_named),
        cmocka_unit_test(a_large_jobs_notes_stay_short),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
