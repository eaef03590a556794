/* The pure parts of rankup-failover. */
#include "unit.h"

#include "check/suspect.h"
#include "failover/history.h"
#include "failover/slurm_job.h"
#include "failover/srun.h"
#include "util/clock.h"
#include "util/json.h"

static struct error err;
static struct request request;
static struct pool pool;
static struct step step;

static json_t *json_of(const char *text)
{
    char copy[1024];

    assert_true(format_into(copy, sizeof(copy), "%s", text));
    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';
    json_t *json = json_loads(copy, 0, NULL);
    assert_non_null(json);
    return json;
}

static void assert_words(const struct strlist *list, const char *wanted)
{
    struct text joined = {0};

    for (size_t i = 0; i < list->count; i++)
        text_add(&joined, "%s%s", i ? " " : "", list->items[i]);
    assert_string_equal(text_view(&joined), wanted);
    text_free(&joined);
}

/* n1 has the batch script and is the spare, and n2 to n4 have called at time 0. */
static int begin(void **state)
{
    static char *const srun[] = {"srun", "rankup", "true", NULL};

    (void)state;
    request = (struct request){1, .srun = srun};
    step = (struct step){0};
    assert_int_equal(pool_open(&pool, "n[1-4]", "n1", &request, &err), 0);
    step_begin(&step, &pool, 0);
    for (int node = 1; node < 4; node++)
        step_hear(&step, node,
                  &(struct failover_message){FAILOVER_HELLO, .link_timeout = MINUTE,
                                             .stop_timeout = HOUR},
                  0);
    return 0;
}

static int end(void **state)
{
    (void)state;
    step_free(&step);
    pool_free(&pool);
    return 0;
}

static void hear_report(const char *text, bool is_early)
{
    json_t *report = json_of(text);

    step_hear(&step, -1,
              &(struct failover_message){FAILOVER_REPORT, .report = report, .is_early = is_early},
              0);
    json_decref(report);
}

static void assert_decision(const char *precedent, enum fault fault, const char *hosts)
{
    json_t *report = step_report(&step);
    json_t *earlier_report = precedent ? json_of(precedent) : NULL;
    struct decision decision;

    decision_make(&step, &pool, report, earlier_report, &decision);
    assert_int_equal(decision.fault, fault);
    assert_words(&decision.hosts, hosts);
    decision_free(&decision);
    json_decref(earlier_report);
    json_decref(report);
}

TEST(options_are_read_as_people_type_them)
{
    assert_int_equal(
        request_parse(WORDS("--Spare-Nodes= 2 ", "--", "/bin/srun", "x"), &request, &err), 0);
    assert_int_equal(request.spare_nodes, 2);
    assert_int_equal(
        request_parse(WORDS("--min-nodes", "3", "srun", "rankup", "-n", "8"), &request, &err), 0);
    assert_int_equal(request.spare_nodes, 0);
    assert_int_equal(request_parse(WORDS("srun", "-K", "env", "-n"), &request, &err), 0);
    assert_int_equal(request.spare_nodes, 1);
    assert_int_equal(request_parse(WORDS("--spare-nodes"), &request, &err), -1);
    assert_contains(err.text, "--spare-nodes takes a number from 0");
    assert_int_equal(request_parse(WORDS("--restarts", "1", "srun"), &request, &err), -1);
    assert_contains(err.text, "unknown option '--restarts'");
    assert_int_equal(request_parse(WORDS("rankup", "true"), &request, &err), -1);
    assert_contains(err.text, "the command must be srun");
    assert_int_equal(request_parse(WORDS("srun", "-c", "4", "-N8", "rankup"), &request, &err), -1);
    assert_contains(err.text, "srun's '-N8' would fix");
}

TEST(the_batch_scripts_node_is_the_last_spare_to_be_used)
{
    struct pool six;

    assert_int_equal(pool_open(&six, "n[1-6]", "n1", &(struct request){.spare_nodes = 3}, &err), 0);
    assert_int_equal(six.least, 3);
    assert_int_equal(pool_drop(&six, 1), 4);
    assert_int_equal(pool_drop(&six, 5), -1);
    assert_int_equal(pool_pick_for_guard(&six, 0), 4);
    assert_int_equal(pool_drop(&six, 4), 0);
    assert_int_equal(pool_drop(&six, 2), -1);
    for (int tries = 0; tries < 6; tries++)
        assert_int_equal(pool_pick_for_guard(&six, tries), 3);
    pool_free(&six);
}

TEST(a_step_gets_its_share_of_the_jobs_tasks_and_gpus)
{
    struct strlist env = list_of(
        WORDS("SLURM_NTASKS=32", "SLURM_GPUS=a100:32", "SLURM_JOB_ID=7", "SLURM_SPANK_X=1", "A=b"));
    struct srun_line line;

    srun_line_for_step(&request, &pool, false, &env, &line);
    assert_words(&line.argv, "srun --overlap --no-kill --nodes=3 --nodelist=n2,n3,n4 "
                             "--ntasks-per-node=8 --gpus=a100:24 --open-mode=append rankup true");
    assert_words(&line.env, "SLURM_JOB_ID=7 SLURM_SPANK_X=1 A=b");
    strlist_free(&line.argv);
    strlist_free(&line.env);
    srun_line_for_helper(&request, "name", "n2", WORDS("true"), &env, &line);
    assert_words(&line.env, "SLURM_JOB_ID=7 A=b");
    strlist_free(&line.argv);
    strlist_free(&line.env);
    strlist_free(&env);
}

TEST(no_kill_is_found_only_where_sbatch_would_find_it)
{
    assert_true(slurm_job_text_has_no_kill("#!/bin/sh\r\n#SBATCH -N9 --no-kill\r\n", "#SBATCH"));
    assert_true(slurm_job_text_has_no_kill("#SBATCH\t-k", "#SBATCH"));
    assert_false(slurm_job_text_has_no_kill("#SBATCH --no-kill=off\n##SBATCH -k\nsrun --no-kill",
                                            "#SBATCH"));
    assert_false(slurm_job_text_has_no_kill("#SBATCH -N9 # --no-kill", "#SBATCH"));
}

TEST(a_silent_node_has_no_ranks_when_the_next_step_may_start)
{
    hear_report("{'status': 'running', 'attempts': [{}]}", false);
    for (int node = 1; node < 4; node++)
        step_hear(&step, node, &(struct failover_message){.type = FAILOVER_PING},
                  node == 2 ? 5 : SECOND);
    assert_int_equal(step_take_silent(&step, MINUTE + 4), -1);
    assert_true(step_deadline(&step) == NEVER);
    assert_int_equal(step_take_silent(&step, MINUTE + 5), 2);
    assert_true(step_safe_at(&step) > MINUTE + 5);
    /* The others may be saving. */
    assert_int_equal(step_deadline(&step), MINUTE + 5 + HOUR);
    step_note_close(&step, 1, 2L * MINUTE);
    step_note_close(&step, 3, 2L * MINUTE);
    assert_in_range(step_deadline(&step), 2L * MINUTE, 2L * MINUTE + SECOND);
    assert_decision(NULL, FAULT_LOST, "n3");
    hear_report("{'status': 'cancelled', 'final': true}", false);
    assert_decision(NULL, FAULT_NONE, "");
}

#define LOST "'status': 'failed', 'final': true, 'reason': 'node_lost', 'exit_code': 124"

TEST(the_head_is_believed_unless_it_has_lost_everyone)
{
    hear_report("{" LOST ", 'first_failure': {'host': 'n2'}}", true);
    assert_decision(NULL, FAULT_LOST, "n2");
    hear_report("{" LOST ", 'first_failure': {'host': 'n3'}}", false);
    assert_decision(NULL, FAULT_LOST, "n3");
    hear_report("{" LOST
                ", 'first_failure': {'host': 'n3'}, 'ranks': [{'host': 'n4', 'status': 'lost'}]}",
                false);
    assert_decision(NULL, FAULT_LOST, "n2");
}

#define FAILED(code, place, resume)                                                                \
    "{'status': 'failed', 'final': true, 'exit_code': " #code ", 'suspect_node': 'n3', "           \
    "'ranks': [{'node_rank': " #place "}], 'attempts': [{'resume': '" #resume "'}]}"

TEST(a_failure_that_follows_its_ranks_or_gets_no_further_is_the_programs)
{
    hear_report(FAILED(7, 1, b), false);
    assert_decision(NULL, FAULT_RANKS, "n3");
    assert_decision(FAILED(7, 1, a), FAULT_NONE, "");
    assert_decision(FAILED(7, 2, b), FAULT_NONE, "");
    assert_decision(FAILED(7, 2, a), FAULT_RANKS, "n3");
    assert_decision(FAILED(135, 1, b), FAULT_RANKS, "n3");
}

TEST(a_node_that_leaves_a_start_is_tested_and_the_silence_of_all_convicts_none)
{
    step_note_close(&step, 2, SECOND);
    assert_int_equal(step_take_doubt(&step, SECOND), LINK_NONE);
    assert_int_equal(step_take_doubt(&step, 5L * SECOND), LINK_CLOSED);
    assert_int_equal(step_take_doubt(&step, 6L * SECOND), LINK_NONE);
    while (step_take_silent(&step, HOUR) >= 0)
        continue;
    assert_false(step_forgive_silence(&step));
    step.nodes[2].link = LINK_SILENT;
    assert_true(step_forgive_silence(&step));
    assert_decision(NULL, FAULT_NONE, "");
}

TEST(one_report_runs_on_across_a_step_that_sends_none)
{
    struct history history = {0};

    history_note_report(&history,
                        json_of("{'status': 'running', 'attempts': [{'status': 'running'}]}"));
    history_note_loss(&history, "n2", "gone", SECOND, MINUTE);
    history_note_drop(&history, FAULT_LOST, "n2", "gone", "n5", SECOND);
    history_turn_to_next(&history);
    history_note_loss(&history, "n5", "gone", MINUTE, MINUTE);
    history_turn_to_next(&history);
    json_t *between = history_report(&history, false);
    assert_true(is_string_in(between, "status", "running") && !flag_in(between, "final"));
    history_note_resumption(&history, MINUTE + SECOND);
    history_note_report(&history, json_of("{'status': 'ok', 'attempts': [{'status': 'ok'}]}"));
    json_t *report = history_report(&history, true);
    const json_t *first = json_array_get(json_object_get(report, "attempts"), 0);
    assert_int_equal(history_count_attempts(&history), 2);
    assert_string_equal(string_in(first, "status"), "failed");
    assert_string_equal(string_in(json_object_get(first, "first_failure"), "host"), "n2");
    assert_int_equal(
        number_in(json_array_get(json_object_get(report, "dropped_nodes"), 0), "time_lost_seconds"),
        60);
    json_decref(between);
    json_decref(report);
    history_free(&history);
}

TEST(a_failed_check_points_at_the_node_that_its_lines_share)
{
    json_t *hosts = json_of("['a', 'a', 'b', 'b', 'c', 'c', null]");
    json_t *pair = json_of("['a', 'b']");

    assert_int_equal(suspect_find("rank 3 on b: GPU 1 gives back other data", hosts), 2);
    assert_int_equal(suspect_find("ranks 0,2 on a, b: cannot reach c at 10.0.0.3 (refused)", hosts),
                     4);
    assert_int_equal(suspect_find("rank 2 on b: cannot reach c at 3 (x), a at 1 (x)", hosts), 2);
    assert_int_equal(suspect_find("rank 6: did not come to the check in time", hosts), 6);
    assert_int_equal(suspect_find("rank 0 on a: cannot reach b at 2 (x)", pair), 1);
    assert_int_equal(suspect_find("ranks 0-1 on a, b: wrong sums", pair), -1);
    assert_int_equal(suspect_find("lost the keeper", pair), -1);
    json_decref(hosts);
    json_decref(pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_are_read_as_people_type_them),
        cmocka_unit_test(the_batch_scripts_node_is_the_last_spare_to_be_used),
        cmocka_unit_test_setup_teardown(a_step_gets_its_share_of_the_jobs_tasks_and_gpus, begin,
                                        end),
        cmocka_unit_test(no_kill_is_found_only_where_sbatch_would_find_it),
        cmocka_unit_test_setup_teardown(a_silent_node_has_no_ranks_when_the_next_step_may_start,
                                        begin, end),
        cmocka_unit_test_setup_teardown(the_head_is_believed_unless_it_has_lost_everyone, begin,
                                        end),
        cmocka_unit_test_setup_teardown(
            a_node_that_leaves_a_start_is_tested_and_the_silence_of_all_convicts_none, begin, end),
        cmocka_unit_test_setup_teardown(
            a_failure_that_follows_its_ranks_or_gets_no_further_is_the_programs, begin, end),
        cmocka_unit_test(one_report_runs_on_across_a_step_that_sends_none),
        cmocka_unit_test(a_failed_check_points_at_the_node_that_its_lines_share),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
