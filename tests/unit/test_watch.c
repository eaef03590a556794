#include "unit.h"

#include <signal.h>

#include "control/control.h"
#include "control/verdict.h"
#include "util/json.h"
#include "util/log.h"
#include "util/number.h"
#include "util/signals.h"
#include "watcher/tagger.h"

static struct error err;

/* Tags input in pieces of random sizes, through a small buffer. */
static char *tag(const char *input, size_t length, uint64_t seed)
{
    struct tagger tagger = {.tag = "[t] ", .tag_length = 4};
    struct text all = {0};
    char out[16];

    for (const char *end = input, *last = input + length; end < last;) {
        end += 1 + random_below(&seed, (int)(last - end));
        while (input < end)
            text_add_bytes(&all, out, tagger_run(&tagger, &input, end, out, sizeof(out)));
    }
    return text_take(&all, &err);
}

TEST(lines_and_progress_bars_are_tagged)
{
    static const char input[] = "one\n\ntwo\r\n\r1%\r2%\nlast line, which is long";
    char *tagged = tag(input, sizeof(input) - 1, 1);

    assert_string_equal(tagged,
                        "[t] one\n[t] \n[t] two\r\n\r[t] 1%\r[t] 2%\n[t] last line, which is long");
    free(tagged);
}

TEST(tagging_loses_nothing_however_the_stream_is_cut)
{
    for (uint64_t seed = 1, round = 0; round < 2000; round++) {
        char input[64] = "";
        size_t length = 1 + (size_t)random_below(&seed, sizeof(input) - 1), kept = 0;
        for (size_t i = 0; i < length; i++)
            input[i] = "aaaaab\n\r"[random_below(&seed, 8)];
        char *one = tag(input, length, seed), *other = tag(input, length, seed + 1);
        assert_string_equal(one, other);
        for (const char *at = one; *at; at++) {
            if (strchr("ab\n\r", *at))
                one[kept++] = *at;
        }
        assert_int_equal(kept, length);
        assert_memory_equal(one, input, length);
        free(one);
        free(other);
    }
}

TEST(signals_and_rank_lists_are_read_as_people_type_them)
{
    for (char *const *word = WORDS("USR1", "sigusr1", " SigUsr1 \r", "10"); *word; word++)
        assert_int_equal(signal_parse(*word), SIGUSR1);
    for (char *const *word = WORDS("", "SIG", "USR", "USR1@90", "0", "USR1 x"); *word; word++)
        assert_int_equal(signal_parse(*word), 0);
    assert_int_equal(list_has_number(" 0 , 4 - 7 ", 7), 1);
    assert_int_equal(list_has_number("0,4-7", 3), 0);
    for (char *const *word = WORDS("", "0,", "3-1", "-1", "1-", "a", "1 2"); *word; word++)
        assert_int_equal(list_has_number(*word, 1), -1);
}

static const struct watch_options plain;
static struct control *control;
static json_t *told; /* all that the controller has told, merged */

static void note(void *context, json_t *message)
{
    (void)context;
    assert_int_equal(json_object_update(told, message), 0);
    json_decref(message);
}

static void handle_message(int64_t now, int rank, const char *key, json_t *value)
{
    json_t *message = json_pack("{siso}", "rank", rank, key, value);

    control_handle(control, message, now);
    control_tick(control, now);
    json_decref(message);
}

/* Three ranks, each on its own node. */
static void start_job(const struct watch_options *options)
{
    const struct control_rules rules = {options, SECOND, NULL, note, NULL};
    json_t *rows = json_array();

    for (int rank = 0; rank < 3; rank++)
        json_array_append_new(rows,
                              json_pack("{sisiss}", "rank", rank, "node_rank", rank, "host", "h"));
    told = json_object();
    assert_non_null(control = control_open(&rules, NULL, rows, &err));
    json_decref(rows);
    for (int rank = 0; rank < 3; rank++)
        handle_message(0, rank, "started", json_integer(100 + rank));
}

static void exits(int64_t now, int rank, enum blame blame, int code, int age)
{
    handle_message(now, rank, "exited",
                   json_pack("{sisisisi}", "blame", blame, "code", code, "signal",
                             code > 128 ? code - 128 : 0, "age", age));
}

static void clear_all(int64_t now)
{
    for (int rank = 0; rank < 3; rank++)
        handle_message(now, rank, "clear", json_false());
}

static void assert_done(int status)
{
    assert_true(control_is_done(control));
    assert_int_equal(number_in(told, "done"), status);
    control_close(control);
    json_decref(told);
}

TEST(a_lost_connection_waits_a_second_for_its_cause)
{
    start_job(&plain);
    exits(100, 0, BLAME_PEER, 10, 0);
    assert_false(flag_in(told, "end"));
    assert_int_equal(control_next_tick(control), 1100);
    exits(900, 2, BLAME_OWN, 12, 0);
    assert_true(flag_in(told, "end"));
    exits(950, 1, BLAME_TOLD, 143, 0);
    clear_all(1000);
    assert_done(12);
}

TEST(the_first_sign_counts_and_not_the_first_exit)
{
    start_job(&plain);
    exits(5000, 0, BLAME_OWN, 10, 100);
    exits(6000, 1, BLAME_OWN, 11, 2000);
    exits(6000, 2, BLAME_DYING, 143, 3000);
    clear_all(6000);
    assert_done(11);
}

TEST(a_signal_from_outside_excuses_its_own_victims_and_stops_restarts)
{
    const struct watch_options options = {.restarts = 3};

    start_job(&options);
    for (int rank = 0; rank < 3; rank++)
        exits(10, rank, BLAME_OWN, 128 + SIGHUP, 0);
    handle_message(20, 1, "outside", json_integer(SIGTERM));
    clear_all(30);
    assert_done(143);
    start_job(&options);
    for (int rank = 0; rank < 3; rank++)
        exits(10, rank, BLAME_OWN, 7, 0);
    clear_all(20);
    assert_true(control_wants_restart(control));
    handle_message(30, 1, "outside", json_integer(SIGTERM));
    assert_done(143);
}

TEST(a_job_that_has_finished_is_not_cancelled)
{
    for (int late = 0; late < 2; late++) {
        start_job(&plain);
        for (int rank = 0; rank < 3; rank++)
            exits(10, rank, BLAME_NONE, 0, 0);
        handle_message(late ? 5000 : 20, 1, "outside", json_integer(SIGTERM));
        clear_all(5000);
        assert_done(late ? 0 : 143);
    }
}

TEST(a_handler_that_exits_before_the_watcher_has_the_signal_is_no_failure)
{
    const int codes[] = {1, 1, 139}, delays[] = {20, 5000, 20}, expected[] = {143, 1, 139};

    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        start_job(&plain);
        exits(10, 0, BLAME_OWN, codes[i], 0);
        handle_message(delays[i], 1, "outside", json_integer(SIGTERM));
        clear_all(5000);
        assert_done(expected[i]);
    }
    start_job(&plain);
    for (int rank = 0; rank < 3; rank++)
        handle_message(10, rank, "exited",
                       json_pack("{sisi}", "blame", BLAME_OWN, "code", 128 + SIGUSR1));
    assert_false(flag_in(told, "end"));
    control_tick(control, control_next_tick(control));
    clear_all(2000);
    assert_done(138);
}

TEST(a_node_that_never_answers_ends_the_job_without_a_restart)
{
    const struct watch_options options = {.restarts = 3};

    start_job(&options);
    for (int rank = 0; rank < 2; rank++) {
        exits(10, rank, BLAME_PEER, 1, 0);
        handle_message(10, rank, "pulse", json_integer(9));
    }
    while (!control_is_done(control)) {
        assert_true(control_next_tick(control) < MINUTE);
        control_tick(control, control_next_tick(control));
    }
    assert_done(124);
}

static void answer_probe(int64_t now, int rank, const char *fields)
{
    json_t *liveness = json_loads(fields, 0, NULL);

    json_object_set(liveness, "pulse", json_object_get(told, "probe"));
    json_object_set_new(liveness, "rank", json_integer(rank));
    control_handle(control, liveness, now);
    control_tick(control, now);
    json_decref(liveness);
}

static struct text said;

static void note_said(const char *lines)
{
    text_add(&said, "%s", lines);
}

static void listen_anew(void)
{
    text_free(&said);
    log_redirect(note_said);
}

#define TIMED_OUT "{\"waited\":true,\"timed_out\":true}"

TEST(a_time_out_is_examined_before_any_term_even_if_a_lost_connection_shows_first)
{
    start_job(&plain);
    listen_anew();
    handle_message(100, 0, "exited",
                   json_pack("{sisisb}", "blame", BLAME_PEER, "code", 7, "waited", true));
    control_tick(control, 1100);
    for (int rank = 0; rank < 3; rank++)
        answer_probe(1100, rank, rank == 2 ? TIMED_OUT : "{}");
    int64_t later_on = control_next_tick(control);
    control_tick(control, later_on);
    assert_true(flag_in(told, "examine"));
    assert_false(flag_in(told, "end"));
    for (int rank = 0; rank < 3; rank++)
        answer_probe(later_on, rank, rank == 2 ? TIMED_OUT : "{}");
    assert_true(flag_in(told, "end"));
    clear_all(later_on);
    assert_done(7);
    assert_contains(said.data,
                    "the job failed: 1 rank timed out waiting, and rank 1 on h never came.");
}

/* All three time out and end, each with its collective, or "" where that is not known. */
static const char *verdict_on_waits(const char *const collectives[3], int only_told)
{
    start_job(&plain);
    listen_anew();
    for (int rank = 0; rank < 3; rank++)
        handle_message(100, rank, "exited",
                       json_pack("{sisisbss}", "blame", BLAME_TIMEOUT, "code", 134, "waited",
                                 rank != only_told, "detail", collectives[rank]));
    clear_all(200);
    assert_done(134);
    return said.data;
}

TEST(the_network_is_blamed_only_if_all_ranks_waited_in_one_collective)
{
    assert_contains(verdict_on_waits((const char *[]){"a", "a", "a"}, -1), "so check the network");
    assert_contains(verdict_on_waits((const char *[]){"a", "a", "b"}, -1),
                    "different collectives, rank 0 in (a) and rank 2 in (b)");
    assert_null(strstr(said.data, "network"));
    assert_contains(verdict_on_waits((const char *[]){"", "", ""}, -1), "Every rank was waiting");
    assert_null(strstr(said.data, "network"));
    assert_contains(verdict_on_waits((const char *[]){"a", "", "a"}, 1), "rank 1 on h never came");
}

TEST(a_late_crash_outranks_a_lost_connection_but_not_an_earlier_failure)
{
    for (int own = 0; own < 2; own++) {
        start_job(&plain);
        exits(100, 0, own ? BLAME_OWN : BLAME_PEER, 3, 0);
        exits(5000, 1, BLAME_LATE_CRASH, 139, 0);
        exits(5000, 2, BLAME_TOLD, 143, 0);
        clear_all(5000);
        assert_done(own ? 3 : 139);
    }
}

TEST(a_node_that_is_lost_after_its_ranks_gave_0_only_rules_out_a_restart)
{
    const struct watch_options options = {.restarts = 3};

    for (int code = 0; code < 2; code++) {
        start_job(&options);
        listen_anew();
        exits(10, 1, BLAME_NONE, 0, 0);
        control_lose_node(control, 1, "it is gone", 20);
        control_tick(control, 20);
        assert_contains(said.data, "warning: rank 1 on h: the job goes on");
        assert_false(flag_in(told, "end"));
        exits(30, 0, BLAME_NONE, 0, 0);
        exits(30, 2, code ? BLAME_OWN : BLAME_NONE, code, 0);
        clear_all(40);
        assert_done(code);
    }
}

TEST(a_process_that_is_slow_to_die_gets_a_minute_and_the_job_its_restart)
{
    const struct watch_options options = {.restarts = 1};

    start_job(&options);
    exits(0, 0, BLAME_OWN, 1, 0);
    handle_message(SECOND + SIGKILL_NOTICE, 1, "slow_to_die", json_true());
    control_tick(control, SECOND + MINUTE);
    clear_all(SECOND + MINUTE);
    assert_true(control_wants_restart(control));
    control_close(control);
    json_decref(told);
}

/* null stands for a rank that has ended with 0. */
static const char *diagnosis(const char *answers)
{
    static struct failure failure;
    json_t *all = json_loads(answers, 0, NULL), *row = json_pack("{ss}", "host", "h");
    struct rank_record records[3];

    for (size_t i = 0; i < COUNT_OF(records); i++)
        records[i] = (struct rank_record){
            .row = row,
            .stage = json_is_null(json_array_get(all, i)) ? RANK_EXITED : RANK_RUNNING,
            .blame = json_is_null(json_array_get(all, i)) ? BLAME_NONE : BLAME_TOLD,
            .liveness = json_array_get(all, i),
            .waited = flag_in(json_array_get(all, i), "waited"),
            .timed_out = flag_in(json_array_get(all, i), "timed_out")};
    verdict_diagnose_hang(&(struct job_state){.ranks = records, .size = 3}, MINUTE, &failure);
    json_decref(all);
    json_decref(row);
    return failure.text;
}

TEST(a_hang_is_laid_to_the_likeliest_rank)
{
    assert_contains(diagnosis("[{\"silent\":60000},{\"silent\":62000},{\"silent\":61000}]"),
                    "rank 1 on h fell silent first, 62s ago");
    assert_contains(
        diagnosis("[{\"stack\":\"a\",\"silent\":9},{\"stack\":\"a\"},{\"stack\":\"b\"}]"),
        "rank 2 on h is alone in its Python stack");
    assert_contains(diagnosis("[{\"silent\":9},{\"condition\":\"is in disk sleep\"},{}]"),
                    "rank 1 on h is in disk sleep");
    assert_contains(
        diagnosis("[{\"condition\":\"is in disk sleep\"},{\"condition\":\"is stopped\"}]"),
        "rank 1 on h is stopped");
    assert_contains(diagnosis("[{}]"), "rank 1 on h does not answer, like 1 more");
    assert_contains(diagnosis("[{\"silent\":9},null,{}]"), "rank 1 on h left early, with status 0");
    assert_contains(diagnosis("[null,null,{\"silent\":1000}]"),
                    "rank 2 on h fell silent first, 1s ago; ranks 0-1 had ended with 0");
    assert_contains(diagnosis("[null,{},{\"raised\":60000}]"),
                    "rank 2 on h raised an exception 1m ago, and hung on; rank 0 had ended with 0");
    assert_contains(diagnosis("[" TIMED_OUT ",{},{}]"),
                    "rank 1 on h never came; rank 2 did not time out either");
    assert_contains(diagnosis("[" TIMED_OUT ",null," TIMED_OUT "]"), "rank 1 on h left early");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_and_progress_bars_are_tagged),
        cmocka_unit_test(tagging_loses_nothing_however_the_stream_is_cut),
        cmocka_unit_test(signals_and_rank_lists_are_read_as_people_type_them),
        cmocka_unit_test(a_lost_connection_waits_a_second_for_its_cause),
        cmocka_unit_test(the_first_sign_counts_and_not_the_first_exit),
        cmocka_unit_test(a_signal_from_outside_excuses_its_own_victims_and_stops_restarts),
        cmocka_unit_test(a_job_that_has_finished_is_not_cancelled),
        cmocka_unit_test(a_handler_that_exits_before_the_watcher_has_the_signal_is_no_failure),
        cmocka_unit_test(a_node_that_never_answers_ends_the_job_without_a_restart),
        cmocka_unit_test(
            a_time_out_is_examined_before_any_term_even_if_a_lost_connection_shows_first),
        cmocka_unit_test(the_network_is_blamed_only_if_all_ranks_waited_in_one_collective),
        cmocka_unit_test(a_late_crash_outranks_a_lost_connection_but_not_an_earlier_failure),
        cmocka_unit_test(a_node_that_is_lost_after_its_ranks_gave_0_only_rules_out_a_restart),
        cmocka_unit_test(a_process_that_is_slow_to_die_gets_a_minute_and_the_job_its_restart),
        cmocka_unit_test(a_hang_is_laid_to_the_likeliest_rank),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
