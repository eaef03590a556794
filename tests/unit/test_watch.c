#include "unit.h"

#include <signal.h>

#include "control/control.h"
#include "control/hang.h"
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
    return text_take(&all);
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
static struct message told[MESSAGE_TYPES]; /* the last of each type that the controller has sent */
static struct slurm_answer slurm;
static bool wants_restart;
static struct text said;

static bool has_told(enum message_type type)
{
    return told[type].type == type;
}

static void step(int64_t now, struct event event)
{
    for (bool has_event = true; has_event;) {
        struct actions actions = {0};
        control_step(control, &event, (struct instant){now, now + HOUR}, &actions);
        has_event = false;
        for (const struct action *at = actions.items; at && at < actions.items + actions.count;
             at++) {
            if (at->type == ACTION_SEND)
                told[at->message.type] = at->message;
            if (at->type == ACTION_LOG)
                text_add(&said, "%s\n", at->text);
            wants_restart |= at->type == ACTION_RENEW;
            has_event |= at->type == ACTION_ASK_SLURM;
        }
        event = (struct event){.type = EVENT_SLURM_ANSWERED, .slurm = slurm};
        actions_free(&actions);
    }
}

static void tick(int64_t now)
{
    step(now, (struct event){.type = EVENT_TIMER});
}

static void hear(int64_t now, int rank, struct message message)
{
    message.rank = rank;
    step(now, (struct event){.type = EVENT_MESSAGE, .message = &message});
    tick(now);
}

/* Three ranks, each on its own node. */
static void open_job(const struct watch_options *options, const char *resume_pattern)
{
    static const struct rank_place places[] = {{0, "h", NULL}, {1, "h", NULL}, {2, "h", NULL}};
    const struct control_settings settings = {options, SECOND, MINUTE,
                                              .resume_pattern = resume_pattern};

    memset(told, 0, sizeof(told));
    wants_restart = false;
    slurm = (struct slurm_answer){SLURM_ABSENT, SLURM_ABSENT, .time_left = NEVER};
    text_free(&said);
    control = control_open(&settings, places, 3, (struct instant){0, HOUR});
}

static void start_job(const struct watch_options *options)
{
    open_job(options, NULL);
    for (int rank = 0; rank < 3; rank++)
        hear(0, rank, (struct message){MESSAGE_STARTED, .pid = 100 + rank});
}

static void ends(int64_t now, int rank, struct engine_exit exit)
{
    hear(now, rank, (struct message){MESSAGE_EXITED, .exit = exit});
}

static void exits(int64_t now, int rank, enum blame blame, int code, int age)
{
    ends(now, rank, (struct engine_exit){blame, code, code > 128 ? code - 128 : 0, .age = age});
}

static void signals(int64_t now, int rank, int number)
{
    hear(now, rank, (struct message){MESSAGE_SIGNALLED, .signal = number});
}

static void clear_all(int64_t now)
{
    for (int rank = 0; rank < 3; rank++)
        hear(now, rank, (struct message){.type = MESSAGE_CLEARED});
}

static void assert_done(int status)
{
    assert_true(control_is_done(control));
    assert_int_equal(told[MESSAGE_DONE].done.status, status);
    control_close(control);
}

TEST(a_lost_connection_waits_a_second_for_its_cause)
{
    start_job(&plain);
    exits(100, 0, BLAME_PEER, 10, 0);
    assert_false(has_told(MESSAGE_STOP));
    assert_int_equal(control_deadline(control), 1100);
    exits(900, 2, BLAME_OWN, 12, 0);
    assert_true(has_told(MESSAGE_STOP));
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
    signals(20, 1, SIGTERM);
    clear_all(30);
    assert_done(143);
    start_job(&options);
    for (int rank = 0; rank < 3; rank++)
        exits(10, rank, BLAME_OWN, 7, 0);
    clear_all(20);
    assert_true(wants_restart);
    signals(30, 1, SIGTERM);
    assert_done(143);
}

TEST(a_job_that_has_finished_is_not_cancelled)
{
    for (int late = 0; late < 2; late++) {
        start_job(&plain);
        for (int rank = 0; rank < 3; rank++)
            exits(10, rank, BLAME_NONE, 0, 0);
        signals(late ? 5000 : 20, 1, SIGTERM);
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
        signals(delays[i], 1, SIGTERM);
        clear_all(5000);
        assert_done(expected[i]);
    }
    start_job(&plain);
    for (int rank = 0; rank < 3; rank++)
        ends(10, rank, (struct engine_exit){BLAME_OWN, .code = 128 + SIGUSR1});
    assert_false(has_told(MESSAGE_STOP));
    tick(control_deadline(control));
    clear_all(2000);
    assert_done(138);
}

TEST(a_node_that_never_answers_ends_the_job_without_a_restart)
{
    const struct watch_options options = {.restarts = 3};

    start_job(&options);
    for (int rank = 0; rank < 2; rank++) {
        exits(10, rank, BLAME_PEER, 1, 0);
        hear(10, rank, (struct message){MESSAGE_LIVENESS, .liveness.serial = 9});
    }
    while (!control_is_done(control)) {
        assert_true(control_deadline(control) < MINUTE);
        tick(control_deadline(control));
    }
    assert_done(124);
}

static void answer_inquiry(int64_t now, int rank, bool timed_out)
{
    hear(now, rank,
         (struct message){MESSAGE_LIVENESS,
                          .liveness = {told[MESSAGE_INQUIRY].inquiry.serial, .waited = timed_out,
                                       .timed_out = timed_out}});
}

TEST(a_time_out_is_examined_before_any_term_even_if_a_lost_connection_shows_first)
{
    start_job(&plain);
    ends(100, 0, (struct engine_exit){BLAME_PEER, 7, .waited = true});
    tick(1100);
    for (int rank = 0; rank < 3; rank++)
        answer_inquiry(1100, rank, rank == 2);
    int64_t later_on = control_deadline(control);
    tick(later_on);
    assert_true(told[MESSAGE_INQUIRY].inquiry.examine);
    assert_false(has_told(MESSAGE_STOP));
    for (int rank = 0; rank < 3; rank++)
        answer_inquiry(later_on, rank, rank == 2);
    assert_true(has_told(MESSAGE_STOP));
    clear_all(later_on);
    assert_done(7);
    assert_contains(said.data,
                    "the job failed: 1 rank timed out waiting, and rank 1 on h never came.");
}

/* All three time out and end, each with its collective, or "" where that is not known. */
static const char *verdict_on_waits(const char *const collectives[3], int only_told)
{
    start_job(&plain);
    for (int rank = 0; rank < 3; rank++)
        ends(100, rank,
             (struct engine_exit){BLAME_TIMEOUT, 134, .waited = rank != only_told,
                                  .detail = collectives[rank]});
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
        exits(10, 1, BLAME_NONE, 0, 0);
        step(20, (struct event){EVENT_NODE_LOST, "it is gone", .node = 1});
        tick(20);
        assert_contains(said.data, "warning: rank 1 on h: the job goes on");
        assert_false(has_told(MESSAGE_STOP));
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
    hear(SECOND + SIGKILL_NOTICE, 1, (struct message){.type = MESSAGE_SLOW_TO_DIE});
    tick(SECOND + MINUTE);
    clear_all(SECOND + MINUTE);
    assert_true(wants_restart);
    control_close(control);
}

#define TIMED_OUT                                                                                  \
    {                                                                                              \
        .waited = true, .timed_out = true                                                          \
    }
#define LEFT                                                                                       \
    {                                                                                              \
        .serial = HAS_LEFT                                                                         \
    }
#define MUTE                                                                                       \
    {                                                                                              \
        .serial = IS_MUTE                                                                          \
    }
#define DIAGNOSIS(...) diagnosis((const struct liveness[3]){__VA_ARGS__})

/* These serials stand for a rank that has ended with 0, and one that has not answered. */
enum { HAS_LEFT = 1, IS_MUTE };

static const char *diagnosis(const struct liveness answers[3])
{
    static const struct rank_place place = {.host = "h"};
    static struct failure failure;
    struct message messages[3];
    struct rank_record records[3];

    for (size_t i = 0; i < COUNT_OF(records); i++) {
        bool has_left = answers[i].serial == HAS_LEFT;
        messages[i].liveness = answers[i];
        records[i] =
            (struct rank_record){.place = &place,
                                 .stage = has_left ? RANK_EXITED : RANK_RUNNING,
                                 .blame = has_left ? BLAME_NONE : BLAME_TOLD,
                                 .answer = answers[i].serial == IS_MUTE ? NULL : &messages[i],
                                 .waited = answers[i].waited,
                                 .timed_out = answers[i].timed_out};
    }
    const struct job_state job = {.ranks = records, .size = 3};
    struct diagnosis found;
    diagnosis_of_job(&job, &found);
    hang_diagnose_silence(&found, MINUTE, &failure);
    diagnosis_free(&found);
    return failure.text;
}

TEST(a_hang_is_laid_to_the_likeliest_rank)
{
    assert_contains(DIAGNOSIS({.silent = 60000}, {.silent = 62000}, {.silent = 61000}),
                    "rank 1 on h fell silent first, 62s ago");
    assert_contains(DIAGNOSIS({.stack = "a", .silent = 9}, {.stack = "a"}, {.stack = "b"}),
                    "rank 2 on h is alone in its Python stack");
    assert_contains(DIAGNOSIS({.silent = 9}, {.condition = "is in disk sleep"}),
                    "rank 1 on h is in disk sleep");
    assert_contains(DIAGNOSIS({.condition = "is in disk sleep"}, {.condition = "is stopped"}, MUTE),
                    "rank 1 on h is stopped");
    assert_contains(DIAGNOSIS({0}, MUTE, MUTE), "rank 1 on h does not answer, like 1 more");
    assert_contains(DIAGNOSIS({.silent = 9}, LEFT), "rank 1 on h left early, with status 0");
    assert_contains(DIAGNOSIS(LEFT, LEFT, {.silent = 1000}),
                    "rank 2 on h fell silent first, 1s ago; ranks 0-1 had ended with 0");
    assert_contains(DIAGNOSIS(LEFT, {0}, {.raised = 60000}),
                    "rank 2 on h raised an exception 1m ago, and hung on; rank 0 had ended with 0");
    assert_contains(DIAGNOSIS(TIMED_OUT), "rank 1 on h never came; rank 2 did not time out either");
    assert_contains(DIAGNOSIS(TIMED_OUT, LEFT, TIMED_OUT), "rank 1 on h left early");
}

TEST(a_search_for_the_checkpoint_that_never_ends_fails_the_job_at_a_deadline)
{
    const struct watch_options options = {.restarts = 1};

    open_job(&options, "step-*");
    for (int rank = 0; rank < 3; rank++)
        exits(10, rank, BLAME_OWN, 7, 0);
    clear_all(20);
    step(30, (struct event){.type = EVENT_RENEWED});
    assert_false(has_told(MESSAGE_RESTART));
    tick(control_deadline(control));
    assert_contains(said.data, "cannot restart the job: the file system has not listed");
    assert_done(7);
}

TEST(watchers_that_all_fall_mute_are_a_hang)
{
    const struct watch_options options = {.hang_timeout = MINUTE};

    start_job(&options);
    while (!has_told(MESSAGE_STOP))
        tick(control_deadline(control));
    assert_int_equal(control_job(control)->first.blame, BLAME_HUNG);
    control_close(control);
}

static void start_resumable_job(const struct watch_options *options)
{
    open_job(options, "step-*");
    for (int rank = 0; rank < 3; rank++)
        hear(0, rank, (struct message){MESSAGE_STARTED, .pid = 100 + rank});
}

TEST(the_order_to_stop_waits_for_a_save_but_not_for_a_hung_file_system)
{
    const struct watch_options options = {.checkpoint_timeout = 10L * SECOND};

    for (int hangs = 0; hangs < 2; hangs++) {
        int64_t now = 0;
        start_resumable_job(&options);
        exits(now, 1, BLAME_OWN, 3, 0);
        while (!has_told(MESSAGE_STOP)) {
            if (!hangs)
                step(now, (struct event){EVENT_SAVE_FOUND, .save = "step-1"});
            if (!has_told(MESSAGE_STOP))
                tick(now = control_deadline(control));
        }
        assert_int_equal(now, (hangs ? 1 : 10) * SECOND);
        assert_int_equal(told[MESSAGE_STOP].save_time, (hangs ? 9 : 0) * SECOND);
        control_close(control);
    }
}

TEST(only_failures_that_come_soon_count_against_a_checkpoint)
{
    const struct watch_options options = {.restarts = 9};
    const int64_t lives[] = {SECOND, SECOND, HOUR, SECOND, SECOND};
    int64_t now = 0;

    start_resumable_job(&options);
    for (int attempt = 0; attempt < (int)COUNT_OF(lives); attempt++) {
        assert_int_equal(control_job(control)->rejected_count, 0);
        for (int rank = 0; rank < 3; rank++)
            hear(now, rank, (struct message){MESSAGE_STARTED, .attempt = attempt, .pid = 1});
        now += lives[attempt];
        for (int rank = 0; rank < 3; rank++)
            hear(now, rank,
                 (struct message){MESSAGE_EXITED, .attempt = attempt,
                                  .exit = {BLAME_OWN, .code = 1}});
        for (int rank = 0; rank < 3; rank++)
            hear(now, rank, (struct message){MESSAGE_CLEARED, .attempt = attempt});
        step(now, (struct event){.type = EVENT_RENEWED});
        step(now, (struct event){EVENT_CHECKPOINT_FOUND, .checkpoint = {"step-1", .stamp = 7}});
    }
    assert_int_equal(control_job(control)->rejected_count, 1);
    control_close(control);
}

static void end_at_time_limit(const struct watch_options *options, struct message before)
{
    start_job(options);
    slurm = (struct slurm_answer){SLURM_RUNNING, SLURM_RUNNING, .time_left = MINUTE};
    hear(10, 0, before);
    slurm = (struct slurm_answer){SLURM_ENDING, SLURM_ENDING, .cause = CAUSE_TIME_LIMIT};
    signals(20, 0, SIGTERM);
    for (int rank = 0; rank < 3; rank++)
        exits(30, rank, BLAME_TOLD, 143, 0);
    clear_all(40);
    assert_int_equal(control_job(control)->cause, CAUSE_TIME_LIMIT);
    assert_done(143);
}

TEST(a_time_limit_is_explained_by_what_came_before_it)
{
    const struct watch_options listed = {.requeue_signals =
                                             SIGNAL_BIT(SIGUSR2) | SIGNAL_BIT(SIGTERM),
                                         .checkpoint_timeout = 5L * MINUTE};
    const struct message nothing = {.type = MESSAGE_LIVENESS};

    end_at_time_limit(&plain, nothing);
    assert_contains(said.data, "never warned");
    assert_contains(said.data, "--requeue-on USR1,TERM");
    end_at_time_limit(&listed, nothing);
    assert_contains(said.data, "never warned");
    assert_contains(said.data, "#SBATCH --signal=USR2@360");
    end_at_time_limit(&listed, (struct message){MESSAGE_SIGNALLED, .signal = SIGUSR2});
    assert_contains(said.data, "before its ranks had ended after SIGUSR2");
    end_at_time_limit(&plain, (struct message){MESSAGE_PASSED_ON, .signal = SIGUSR1});
    assert_contains(said.data, "warned by SIGUSR1, which --requeue-on does not name");
}

/* Rank 0 exits with 6 before any watcher has had the TERM, and the others when they are told. */
static void end_around_term(struct engine_exit others)
{
    start_job(&plain);
    slurm = (struct slurm_answer){SLURM_RUNNING, SLURM_RUNNING, .time_left = NEVER};
    exits(10, 0, BLAME_OWN, 6, 0);
    ends(11, 1, others);
    signals(12, 0, SIGTERM);
    ends(13, 2, others);
    clear_all(20);
}

TEST(a_status_that_other_ranks_give_to_a_term_is_no_failure)
{
    end_around_term((struct engine_exit){BLAME_TOLD, .code = 6});
    assert_done(143);
    end_around_term((struct engine_exit){BLAME_TOLD, .code = 6, .waited = true});
    assert_done(6);
    end_around_term((struct engine_exit){BLAME_TOLD, .code = 7});
    assert_done(6);
    end_around_term((struct engine_exit){BLAME_TOLD, .code = 143, .signal = SIGTERM});
    assert_done(6);
}

/* order has the ranks' exits as digits, and T for the first news of a TERM. */
static void end_in_order(const char *order, const struct engine_exit by_rank[3])
{
    slurm = (struct slurm_answer){SLURM_RUNNING, SLURM_RUNNING, .time_left = NEVER};
    for (const char *at = order; *at; at++) {
        int64_t now = 10 + (at - order);
        if (*at == 'T') {
            signals(now, 0, SIGTERM);
            continue;
        }
        struct engine_exit exit = by_rank[*at - '0'];
        exit.blame = strchr(at, 'T') || exit.aborted ? BLAME_OWN : BLAME_TOLD;
        exit.words.of_stderr = exit.signal ? NULL : "";
        ends(now, *at - '0', exit);
    }
    clear_all(20);
}

TEST(a_failure_beside_a_term_stands_in_whichever_order_the_news_comes)
{
    const struct engine_exit killed = {.code = 143, .signal = SIGTERM}, handled = {.code = 6};
    const struct engine_exit aborted = {.code = 7, .aborted = true};
    const struct {
        struct engine_exit by_rank[3];
        int status;
    } jobs[] = {{{killed, killed, aborted}, 7},
                {{handled, handled, aborted}, 7},
                {{killed, killed, handled}, 6},
                {{killed, killed, killed}, 143}};

    /* Each of the orders is a number of four digits, in base 4. */
    for (int number = 0; number < 256; number++) {
        const char order[] = {"012T"[number & 3], "012T"[number >> 2 & 3], "012T"[number >> 4 & 3],
                              "012T"[number >> 6], '\0'};
        for (size_t i = 0; strspn("012T", order) == 4 && i < 2 * COUNT_OF(jobs); i++) {
            const struct watch_options options = {.restarts = (int)(i % 2)};
            start_job(&options);
            end_in_order(order, jobs[i / 2].by_rank);
            if (told[MESSAGE_DONE].done.status != jobs[i / 2].status)
                fail_msg("job %zu in the order %s: %s", i, order, said.data);
            assert_done(jobs[i / 2].status);
        }
    }
}

TEST(a_term_that_may_be_scancels_is_not_answered_with_a_requeue)
{
    const struct watch_options options = {.requeue_signals = SIGNAL_BIT(SIGTERM)};

    start_job(&options);
    slurm = (struct slurm_answer){.job = SLURM_UNKNOWN};
    signals(20, 0, SIGTERM);
    for (int rank = 0; rank < 3; rank++)
        exits(30, rank, BLAME_TOLD, 0, 0);
    clear_all(40);
    assert_done(75);
    assert_contains(said.data, "may be scancel's");
}

TEST(a_message_arrives_as_it_was_sent_or_is_refused)
{
    const struct message sent = {MESSAGE_RESTART, 3, 2, .restart = {"ab", 23203, "step-\xff"}};
    json_t *json = message_pack(&sent);
    struct message got;

    assert_int_equal(message_parse(json, &got, &err), 0);
    assert_true(got.type == sent.type && got.rank == 3 && got.attempt == 2);
    assert_string_equal(got.restart.resume, "step-\xff");
    assert_int_equal(got.restart.nccl_version, 23203);
    json_decref(json);
    json = message_pack(&(struct message){.type = MESSAGE_EXITED});
    assert_int_equal(json_object_del(json_object_get(json, "body"), "exit.blame"), 0);
    assert_int_equal(message_parse(json, &got, &err), -1);
    assert_contains(err.text, "exit.blame");
    json_decref(json);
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
        cmocka_unit_test(a_search_for_the_checkpoint_that_never_ends_fails_the_job_at_a_deadline),
        cmocka_unit_test(watchers_that_all_fall_mute_are_a_hang),
        cmocka_unit_test(the_order_to_stop_waits_for_a_save_but_not_for_a_hung_file_system),
        cmocka_unit_test(only_failures_that_come_soon_count_against_a_checkpoint),
        cmocka_unit_test(a_time_limit_is_explained_by_what_came_before_it),
        cmocka_unit_test(a_status_that_other_ranks_give_to_a_term_is_no_failure),
        cmocka_unit_test(a_failure_beside_a_term_stands_in_whichever_order_the_news_comes),
        cmocka_unit_test(a_term_that_may_be_scancels_is_not_answered_with_a_requeue),
        cmocka_unit_test(a_message_arrives_as_it_was_sent_or_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
