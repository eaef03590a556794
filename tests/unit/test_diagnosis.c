#include "unit.h"

#include "../sim/standstill.h"
#include "control/status_report.h"
#include "status/screen.h"
#include "util/json.h"
#include "util/memory.h"
#include "watcher/stacks.h"

enum { SCREEN_LINES = 24, LARGE = 16384 };

static struct standstill job;
static struct diagnosis found;
static struct text said;
static const struct liveness without_probe;

static const struct operation all_reduce = {
    .name = "all_reduce", .number = 1204, .shape = "4 x Float"};
static const struct operation barrier = {.name = "barrier", .number = 1204};

static struct operation transfer(const char *name, int peer)
{
    return (struct operation){.name = name, .is_transfer = true, .peer = peer};
}

/* All ranks but that one wait in it. */
static void open_job(int size, int but_for, struct operation operation)
{
    job = standstill_open(size);
    for (int rank = 0; rank < size; rank++) {
        if (rank != but_for)
            standstill_wait(&job, rank, operation);
    }
}

static int count_lines(const struct text *text)
{
    int count = 1;

    for (const char *at = text_view(text); (at = strchr(at, '\n')); at++)
        count++;
    return count;
}

/* Of found, only the numbers last. */
static void diagnose(void)
{
    text_free(&said);
    diagnosis_make(&job.job, job.answers, &found);
    diagnosis_describe(&found, &said);
    json_t *packed = diagnosis_pack(&found);
    assert_string_equal(string_in(packed, "message"), text_view(&said));
    assert_in_range(count_lines(&said), 1, SCREEN_LINES);
    json_decref(packed);
    diagnosis_free(&found);
    standstill_close(&job);
}

#define assert_found(wanted_kind, wanted_culprit, wanted_certainty)                                \
    do {                                                                                           \
        diagnose();                                                                                \
        assert_int_equal(found.kind, wanted_kind);                                                 \
        assert_int_equal(found.culprit, wanted_culprit);                                           \
        assert_int_equal(found.certainty, wanted_certainty);                                       \
    } while (0)

TEST(a_rank_that_has_not_come_is_named_with_its_line)
{
    open_job(8, 5, all_reduce);
    assert_found(DIAGNOSIS_ABSENT, 5, CERTAINTY_CERTAIN);
    assert_string_equal(
        said.data, "7 ranks have waited 60s in all_reduce 1,204 for rank 5 on h, which is at:\n"
                   "  | data.py:88 in load_batch\n"
                   "  | train.py:41 in main\n"
                   "The stack of 7 ranks (0-4,6-7):\n"
                   "  | train.py:44 in main\n"
                   "Rank 5 is certain: every other rank waits, and it waits for nobody.");
}

TEST(without_counters_or_a_majority_no_rank_is_certain)
{
    open_job(2, 1, all_reduce);
    assert_found(DIAGNOSIS_ABSENT, 1, CERTAINTY_LIKELY);
    assert_contains(said.data, "probably for rank 1");
    job = standstill_open(3);
    standstill_wait(&job, 0, (struct operation){"gloo:1", "1", "0 2 2", "all_reduce", .number = 1});
    standstill_wait(&job, 1, (struct operation){"gloo:2", "2", "0 1 1", "all_reduce", .number = 1});
    assert_found(DIAGNOSIS_ABSENT, 2, CERTAINTY_LIKELY);
    open_job(4, 2, all_reduce);
    job.livenesses[2].snapshot.is_complete = false;
    assert_found(DIAGNOSIS_ABSENT, 2, CERTAINTY_LIKELY);
    open_job(4, 2, all_reduce);
    job.answers[2] = NULL;
    assert_found(DIAGNOSIS_ABSENT, 2, CERTAINTY_LIKELY);
    assert_contains(said.data, "rank 2 on h, which does not answer.");
    open_job(4, 2, all_reduce);
    job.answers[1] = &without_probe;
    assert_found(DIAGNOSIS_ABSENT, 2, CERTAINTY_GUESS);
    assert_contains(said.data, "It is one of 2 ranks (1-2).");
}

TEST(a_rank_that_has_left_or_is_stopped_is_named)
{
    open_job(4, 3, all_reduce);
    job.job.ranks[3].blame = BLAME_NONE;
    job.answers[3] = NULL;
    assert_found(DIAGNOSIS_LEFT, 3, CERTAINTY_CERTAIN);
    assert_contains(said.data, "for rank 3 on h, which has ended with 0.");
    open_job(2, 0, all_reduce);
    job.answers[0] = &(struct liveness){.condition = "is stopped"};
    assert_found(DIAGNOSIS_ABSENT, 0, CERTAINTY_CERTAIN);
}

TEST(a_rank_that_alone_calls_a_collective_is_the_odd_one)
{
    job = standstill_open(4);
    standstill_wait(&job, 0, barrier);
    assert_found(DIAGNOSIS_ALONE, 0, CERTAINTY_LIKELY);
}

TEST(different_collectives_and_sizes_show_both_lines)
{
    open_job(4, 2, all_reduce);
    standstill_wait(&job, 2, barrier);
    job.livenesses[2].stack = "log.py:7 in report";
    assert_found(DIAGNOSIS_DIFFERENT_COLLECTIVES, 2, CERTAINTY_LIKELY);
    assert_contains(said.data,
                    "rank 2 on h has called barrier 1,204, at:\n  | log.py:7 in report\n"
                    "But rank 0 on h has called all_reduce, and is at:\n  | train.py:44");
    struct operation other = all_reduce;
    other.shape = "4 x Half";
    open_job(2, 1, all_reduce);
    standstill_wait(&job, 1, other);
    assert_found(DIAGNOSIS_DIFFERENT_SIZES, 0, CERTAINTY_GUESS);
    assert_contains(said.data, "But rank 1 on h has 4 x Half");
    open_job(3, 1, all_reduce);
    standstill_finish(&job, 1, other);
    assert_found(DIAGNOSIS_DIFFERENT_SIZES, 1, CERTAINTY_LIKELY);
    assert_contains(said.data, "has 4 x Half, and has gone on to:");
}

TEST(transfers_that_nobody_matches_are_told_from_those_that_are_matched)
{
    job = standstill_open(2);
    standstill_wait(&job, 0, transfer("recv", 1));
    assert_found(DIAGNOSIS_UNMATCHED, 1, CERTAINTY_LIKELY);
    job = standstill_open(2);
    standstill_wait(&job, 0, transfer("send", 1));
    standstill_wait(&job, 1, transfer("send", 0));
    assert_found(DIAGNOSIS_UNMATCHED, 0, CERTAINTY_GUESS);
    assert_contains(said.data, "rank 1 waits in a send for rank 0");
    job = standstill_open(3);
    standstill_wait(&job, 0, transfer("recv", -1));
    assert_found(DIAGNOSIS_UNMATCHED, 1, CERTAINTY_LIKELY);
    assert_contains(said.data, "It is one of 2 ranks (1-2).");
    open_job(3, 1, barrier);
    standstill_wait(&job, 1, transfer("recv", -1));
    assert_found(DIAGNOSIS_UNMATCHED, 1, CERTAINTY_GUESS);
    job = standstill_open(2);
    standstill_wait(&job, 0, transfer("send", 1));
    standstill_wait(&job, 1, transfer("recv", 0));
    assert_found(DIAGNOSIS_ALL_INSIDE, -1, CERTAINTY_LIKELY);
    assert_contains(said.data, "Unless they name different tags, suspect the network");
}

TEST(the_network_is_suspected_only_if_no_rank_is_missing)
{
    open_job(4, -1, all_reduce);
    assert_found(DIAGNOSIS_ALL_INSIDE, -1, CERTAINTY_LIKELY);
    assert_contains(said.data, "no rank is missing. Suspect the network");
}

TEST(groups_that_a_gpu_runs_in_different_orders_form_a_cycle)
{
    const struct operation groups[] = {{"nccl2:1", "1", .name = "all_reduce", .number = 1},
                                       {"nccl2:2", "2", .name = "all_reduce", .number = 1}};

    job = standstill_open(3);
    for (int rank = 0; rank < 3; rank++) {
        standstill_wait(&job, rank, groups[rank == 2]);
        standstill_wait(&job, rank, groups[rank != 2]);
    }
    assert_found(DIAGNOSIS_CYCLE, 2, CERTAINTY_LIKELY);
    assert_contains(said.data, "in all_reduce 1 of group 1 for rank 2");
}

TEST(without_a_wait_the_stacks_are_compared)
{
    job = standstill_open(3);
    job.livenesses[1].stack = "a.py:1 in f";
    assert_found(DIAGNOSIS_ODD_STACK, 1, CERTAINTY_GUESS);
    job = standstill_open(3);
    assert_found(DIAGNOSIS_NONE, -1, CERTAINTY_GUESS);
    assert_contains(said.data, "The stack of 3 ranks (0-2):");
}

TEST(ranks_that_pytorch_numbers_otherwise_are_not_judged_by_its_groups)
{
    open_job(3, 2, (struct operation){"gloo:1", "", "0 1 1", "all_reduce", .number = 1});
    job.livenesses[0].snapshot.is_renumbered = true;
    assert_found(DIAGNOSIS_ABSENT, 2, CERTAINTY_LIKELY);
}

TEST(a_chain_of_groups_leads_to_a_stuck_rank_and_no_innocent_one_is_certain)
{
    for (uint64_t seed = 1, round = 0; round < 3000; round++) {
        int tensor_size = 1 + random_below(&seed, 4), stuck_after[32];
        int size = tensor_size * (2 + random_below(&seed, 7));
        int stuck = 1 + random_below(&seed, 3) / 2, mute = random_below(&seed, 4) / 3;
        memset(stuck_after, -1, sizeof(stuck_after));
        for (int i = 0; i < stuck; i++)
            stuck_after[random_below(&seed, size)] = random_below(&seed, 6);
        job = standstill_open(size);
        standstill_train(&job, tensor_size, stuck_after);
        int victim = random_below(&seed, size);
        if (mute && job.livenesses[victim].snapshot.waited)
            job.answers[victim] = random_below(&seed, 2) ? NULL : &without_probe;
        diagnose();
        bool is_guilty = found.culprit >= 0 && stuck_after[found.culprit] >= 0;
        assert_true(is_guilty || found.certainty != CERTAINTY_CERTAIN);
        assert_true(mute || is_guilty || found.kind == DIAGNOSIS_ALONE || !found.waits.blocked);
        assert_true(
            mute || stuck > 1 ||
            found.certainty >=
                (size > 2 * tensor_size && tensor_size > 2 ? CERTAINTY_CERTAIN : CERTAINTY_LIKELY));
    }
}

static struct operation draw_operation(uint64_t *seed, int size)
{
    static const char *const groups[] = {"gloo:0", "nccl:0", "nccl:1"};
    static const char *const members[] = {NULL, "0 1 1", "1 9 2", "3 1 1", "x", "0 0 1 2 2 1"};
    static const char *const names[] = {"send", "recv", "all_reduce", "all_reduce", "barrier"};
    int name = random_below(seed, COUNT_OF(names));

    return (struct operation){groups[random_below(seed, COUNT_OF(groups))],
                              "",
                              members[random_below(seed, COUNT_OF(members))],
                              names[name],
                              random_below(seed, 3),
                              name < 2,
                              random_below(seed, size + 2) - 1,
                              ""};
}

TEST(any_answers_at_all_give_a_diagnosis_that_fits_a_screen)
{
    for (uint64_t seed = 1, round = 0; round < 20000; round++) {
        int size = 1 + random_below(&seed, 6);
        job = standstill_open(size);
        for (int rank = 0; rank < size; rank++) {
            for (int count = random_below(&seed, 4); count > 0; count--)
                (random_below(&seed, 4) ? standstill_wait : standstill_finish)(
                    &job, rank, draw_operation(&seed, size));
            if (!random_below(&seed, 6))
                job.livenesses[rank].snapshot.waited = random_below(&seed, 2);
            if (!random_below(&seed, 12))
                job.job.ranks[rank].blame = BLAME_NONE;
            job.livenesses[rank].waited = !random_below(&seed, 12);
        }
        diagnose();
        assert_true(found.culprit < size);
    }
}

TEST(the_diagnosis_of_a_large_job_fits_a_screen)
{
    static int stuck_after[LARGE];

    memset(stuck_after, -1, sizeof(stuck_after));
    stuck_after[12345] = 2;
    job = standstill_open(LARGE);
    standstill_train(&job, 8, stuck_after);
    assert_found(DIAGNOSIS_ABSENT, 12345, CERTAINTY_CERTAIN);
    assert_in_range(said.length, 1, 1200);
}

/* Each rank is in a collective for 90% of that many looks, and rank 9 for its own share. */
static void show_status(int size, int looks, int share)
{
    struct message *messages = allocate((size_t)size, sizeof(*messages));
    struct message **answers = allocate((size_t)size, sizeof(struct message *));
    struct rank_place *places = allocate((size_t)size, sizeof(*places));

    job = standstill_open(size);
    job.job.ids = (struct run_ids){"12", .step = "0"};
    job.job.first.rank = -1;
    for (int rank = 0; rank < size; rank++) {
        places[rank] = (struct rank_place){
            rank / 8, "h", json_pack("{sisiss}", "rank", rank, "node_rank", rank / 8, "host", "h")};
        job.job.ranks[rank].place = &places[rank];
        messages[rank].liveness.snapshot =
            (struct snapshot){PROBE_ANSWERED, .operations = 1200 + rank % 5, .looks = looks,
                              .share = rank == 9 ? share : 900};
        answers[rank] = rank / 8 == 100 ? NULL : &messages[rank];
    }
    json_t *report = status_report(&job.job, answers);
    text_free(&said);
    screen_describe(report, false, &said);
    json_decref(report);
    for (int rank = 0; rank < size; rank++)
        json_decref((json_t *)places[rank].row);
    standstill_close(&job);
    free(places);
    free(answers);
    free(messages);
}

TEST(the_status_folds_nodes_and_names_a_slow_rank_only_beyond_chance)
{
    show_status(LARGE, 100, 100);
    assert_contains(said.data,
                    "16384 ranks on 2048 nodes\n  h, 8 ranks (800-807): 8 not answering\n"
                    "  h and 2046 more, each: 8 running; 1,200 to 1,204 collectives done\n");
    assert_contains(said.data, "Rank 9 on h is waited for most often");
    assert_in_range(count_lines(&said), 1, SCREEN_LINES);
    show_status(16, 100, 850);
    assert_contains(said.data, "No rank is clearly waited for");
    show_status(16, 2400, 850);
    assert_contains(said.data, "Rank 9 on h is waited for most often");
}

TEST(a_stack_shows_the_users_own_frames_first)
{
    struct text own = {0}, inside = {0};

    stacks_summarize("Thread 0x1 (most recent call first):\n"
                     "  File \"/w/other.py\", line 1 in run\n\n"
                     "Thread 0x2 (most recent call first):\n"
                     "  File \"/usr/lib/python3.11/queue.py\", line 171 in get\n"
                     "  File \"/w/.venv/lib/python3.11/site-packages/torch/a.py\", line 5 in b\n"
                     "  File \"/w/data.py\", line 88 in load_batch\n"
                     "  File \"/work/train.py\", line 41 in main\n"
                     "  File \"<frozen runpy>\", line 88 in _run_code\n",
                     "/w", &own, &inside);
    assert_string_equal(own.data, "data.py:88 in load_batch\n/work/train.py:41 in main");
    assert_string_equal(inside.data, "queue.py:171 in get");
    text_free(&own);
    text_free(&inside);
    stacks_summarize("Stack (most recent call first):\n"
                     "  File \"/v/lib/python3.11/site-packages/p/a.py\", line 5 in b\n",
                     NULL, &own, &inside);
    assert_string_equal(own.data, "p/a.py:5 in b");
    assert_null(inside.data);
    text_free(&own);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_that_has_not_come_is_named_with_its_line),
        cmocka_unit_test(without_counters_or_a_majority_no_rank_is_certain),
        cmocka_unit_test(a_rank_that_has_left_or_is_stopped_is_named),
        cmocka_unit_test(a_rank_that_alone_calls_a_collective_is_the_odd_one),
        cmocka_unit_test(different_collectives_and_sizes_show_both_lines),
        cmocka_unit_test(transfers_that_nobody_matches_are_told_from_those_that_are_matched),
        cmocka_unit_test(the_network_is_suspected_only_if_no_rank_is_missing),
        cmocka_unit_test(groups_that_a_gpu_runs_in_different_orders_form_a_cycle),
        cmocka_unit_test(without_a_wait_the_stacks_are_compared),
        cmocka_unit_test(ranks_that_pytorch_numbers_otherwise_are_not_judged_by_its_groups),
        cmocka_unit_test(a_chain_of_groups_leads_to_a_stuck_rank_and_no_innocent_one_is_certain),
        cmocka_unit_test(any_answers_at_all_give_a_diagnosis_that_fits_a_screen),
        cmocka_unit_test(the_diagnosis_of_a_large_job_fits_a_screen),
        cmocka_unit_test(the_status_folds_nodes_and_names_a_slow_rank_only_beyond_chance),
        cmocka_unit_test(a_stack_shows_the_users_own_frames_first),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
