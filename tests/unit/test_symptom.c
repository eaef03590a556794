#include "unit.h"

#include <unistd.h>

#include "watcher/oom.h"
#include "watcher/output.h"
#include "watcher/symptom.h"

#define TRACEBACK "Traceback (most recent call last):\n  File \"a.py\", line 1\n"
#define OF_GLOO                                                                                    \
    TRACEBACK "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer\n"
#define CHAINED "\nDuring handling of the above exception, another exception occurred:\n\n"
#define LOG "[rank0]:[E1229 10:00:00.000000000 ProcessGroupNCCL.cpp:1] "
#define DUMP_SIGNAL LOG "Received a dump signal due to a collective timeout from rank 0\n"

enum { START = 10 * SECOND };

static struct tail tails[OUTPUT_STREAMS];
static struct tail *const tail = &tails[OUTPUT_STDERR];

static void prints(int stream, const char *text, int64_t after)
{
    for (; *text; text++)
        tail_add(&tails[stream], text, 1, START + after);
}

static void begin(const char *on_stderr)
{
    tail_clear(&tails[OUTPUT_STDOUT]);
    tail_clear(tail);
    prints(OUTPUT_STDERR, on_stderr, 0);
}

static struct symptom symptom_of(const char *text, int64_t age)
{
    begin(text);
    return symptom_at_exit(tails, 1, START + age);
}

TEST(a_lost_connection_is_told_from_a_failure_of_the_ranks_own)
{
    assert_int_equal(symptom_of(TRACEBACK "ValueError\n", 5).blame, BLAME_OWN);
    assert_int_equal(symptom_of(TRACEBACK "ValueError\n", 5).onset, START);
    assert_int_equal(symptom_of(OF_GLOO, 5).blame, BLAME_PEER);
    assert_int_equal(symptom_of(OF_GLOO, HOUR).blame, BLAME_OWN);
    assert_false(symptom_of(OF_GLOO, HOUR).raised);
    assert_int_equal(symptom_of(TRACEBACK "ValueError\n" CHAINED OF_GLOO, 5).blame, BLAME_OWN);
    assert_int_equal(symptom_of(OF_GLOO CHAINED TRACEBACK "ValueError\n", 5).blame, BLAME_PEER);
    assert_int_equal(symptom_of(OF_GLOO TRACEBACK "ValueError\n", 5).blame, BLAME_OWN);
    assert_int_equal(symptom_of(TRACEBACK "OSError: Connection reset by peer\n", 5).blame,
                     BLAME_SOME_SOCKET);
    assert_int_equal(symptom_of("what(): ncclRemoteError\n", 5).blame, BLAME_PEER);
}

TEST(each_librarys_words_are_of_their_kind)
{
    static const struct {
        enum blame blame;
        const char *line;
    } lines[] = {
        {BLAME_TIMEOUT, "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting "
                        "1800000ms for recv operation to complete"},
        {BLAME_TIMEOUT, "RuntimeError: [gloo/transport] Application timeout caused pair closure"},
        {BLAME_TIMEOUT, "RuntimeError: Ranks 2 failed to pass monitoredBarrier in 5000 ms"},
        {BLAME_TIMEOUT, "DistStoreError: Timed out after 601 seconds waiting for clients. 3/4"},
        {BLAME_TIMEOUT, "DistStoreError: wait timeout after 600000ms, keys: /default_pg/0"},
        {BLAME_TIMEOUT, LOG "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL("},
        {BLAME_TIMEOUT, LOG "Aborting process on rank 0 due to timeout - timeout watchdog detected "
                            "operation timeout"},
        {BLAME_TIMEOUT, LOG "Operation timed out after 600013 ms"},
        {BLAME_TIMEOUT, LOG "timeout - collective operation timed out"},
        {BLAME_TIMEOUT, "DistBackendError: NCCL operation timed out"},
        {BLAME_TIMEOUT, "RuntimeError: Work timed out during finalize"},
        {BLAME_TIMEOUT, "JaxRuntimeError: DEADLINE_EXCEEDED: Barrier timed out."},
        {BLAME_PEER, LOG "error - timeout watchdog detected operation error"},
        {BLAME_PEER, "F1229 Terminating process because the JAX distributed service detected fatal "
                     "errors."},
        {BLAME_PEER, "UNAVAILABLE: The following tasks are unhealthy (stopped sending heartbeats)"},
        {BLAME_PEER, "Failed to send RPC to coordination service."},
        {BLAME_PEER, "CUDA error: Invalid access of peer GPU memory over nvlink or a hardware "
                     "error\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."},
        {BLAME_OWN, LOG "Aborting process on rank 0"},
        {BLAME_OWN, "CUDA error: an illegal memory access was encountered\n" LOG
                    "error - timeout watchdog detected operation error"},
        {BLAME_OWN,
         "curl: (28) Operation timed out after 30001 milliseconds with 0 bytes received"},
        {BLAME_OWN, "TimeoutError: Timed out waiting for the lock"},
    };

    for (size_t i = 0; i < COUNT_OF(lines) * 4; i++) {
        begin("");
        prints((int)i % 2, i & 2 ? TRACEBACK : "", 0);
        prints((int)i % 2, lines[i / 4].line, 0);
        const struct symptom symptom = symptom_at_exit(tails, 1, START);
        if (symptom.blame != lines[i / 4].blame || symptom.waited != (symptom.blame != BLAME_OWN))
            fail_msg("%d for \"%s\"", symptom.blame, lines[i / 4].line);
    }
    assert_int_equal(symptom_of(DUMP_SIGNAL, 0).blame, BLAME_TIMEOUT);
    assert_false(symptom_of(DUMP_SIGNAL, 0).waited);
    assert_string_equal(symptom_of(LOG "Watchdog caught collective operation timeout: WorkNCCL("
                                       "SeqNum=7, OpType=ALLREDUCE, NumelIn=4, NumelOut=4)\n",
                                   0)
                            .detail,
                        "SeqNum=7, OpType=ALLREDUCE");
}

TEST(words_count_only_while_they_are_recent)
{
    static const char old[] = "[gloo/transport/tcp/pair.cc] retrying\n";

    begin(old);
    prints(OUTPUT_STDERR, "x", HOUR);
    assert_int_equal(symptom_at_exit(tails, 134, START + HOUR).blame, BLAME_OWN);
    for (int frames = 0; frames < 2; frames++) {
        begin(old);
        for (int line = 0; line < 60; line++)
            prints(OUTPUT_STDERR, frames ? "frame #1: f()\n" : "a step\n", 0);
        assert_int_equal(symptom_at_exit(tails, 134, START).blame, frames ? BLAME_PEER : BLAME_OWN);
    }
    begin(old);
    prints(OUTPUT_STDERR, "  what():  vector::at\n", 0);
    assert_int_equal(symptom_at_exit(tails, 134, START).blame, BLAME_OWN);
    assert_int_equal(symptom_of("[W gloo/transport/tcp/device.cc] hm\nbad input\n", 0).blame,
                     BLAME_OWN);
    assert_int_equal(symptom_of("[W TCPStore.cpp] Failed to recv, got 0 bytes\n", 0).blame,
                     BLAME_PEER);
}

TEST(a_traceback_that_is_a_living_ranks_last_output_counts_at_any_age)
{
    begin(TRACEBACK "ValueError\n");
    prints(OUTPUT_STDERR, DUMP_SIGNAL, 10L * MINUTE);
    const struct symptom symptom = symptom_while_alive(tails, 0, START + HOUR);
    assert_true(symptom.raised);
    assert_int_equal(symptom.blame, BLAME_OWN);
    assert_false(symptom_while_alive(tails, START + MINUTE, START + HOUR).raised);
    for (int stream = 0; stream < OUTPUT_STREAMS; stream++) {
        begin(TRACEBACK "ValueError\n");
        prints(stream, "step 2\n", MINUTE);
        assert_false(symptom_while_alive(tails, 0, START + HOUR).raised);
    }
}

TEST(a_time_out_counts_while_the_older_backend_sleeps_before_its_abort)
{
    begin("step 9\n");
    prints(OUTPUT_STDERR, LOG "Watchdog caught collective operation timeout: WorkNCCL(\n",
           10L * MINUTE);
    prints(OUTPUT_STDERR, DUMP_SIGNAL, 10L * MINUTE + 3L * SECOND);
    assert_true(symptom_while_alive(tails, 0, START + 11L * MINUTE).waited);
}

TEST(a_wrong_command_is_told_by_its_words_and_its_status)
{
    static const struct {
        int code;
        const char *text;
    } errors[] = {
        {2, "python: can't open file '/a/trian.py': [Errno 2] No such file or directory\n"},
        {1, "/usr/bin/python3: No module named trian\n"},
        {1, "  File \"a.py\", line 1\n    (\n    ^\nSyntaxError: '(' was never closed\n"},
        {2, "usage: a.py [-h]\na.py: error: unrecognized arguments: --lr\n"},
        {127, "sh: 1: pyhton: not found\n"},
    };

    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        begin(errors[i].text);
        assert_true(symptom_at_exit(tails, errors[i].code, START).of_command);
        assert_false(symptom_at_exit(tails, 3, START).of_command);
    }
    assert_false(symptom_of(TRACEBACK "SyntaxError: of a file that it read\n", 0).of_command);
    begin("python: can't open file 'a.py': [Errno 116] Stale file handle\n");
    assert_false(symptom_at_exit(tails, 2, START).of_command);
}

TEST(the_status_of_mpi_abort_is_read_from_each_mpi)
{
    for (char *const *words = WORDS(
             "MPI_ABORT was invoked on rank 1 in communicator MPI_COMM_WORLD\nwith errorcode 7.\n",
             "MPI_ABORT was invoked on rank 1 in communicator A\n  Proc: [[1,0],1]\n  Errorcode: 7",
             "Abort(7) on node 1: application called MPI_Abort(MPI_COMM_WORLD, 7) - process 1\n");
         *words; words++) {
        assert_int_equal(symptom_of(*words, 0).abort_code, 7);
        assert_int_equal(symptom_of(*words, HOUR).abort_code, 0);
    }
}

static void assert_words(int64_t after, const char *of_stdout, bool stderr_is_stale)
{
    const struct symptom symptom = symptom_at_exit(tails, 1, START + after);
    char quoted[OUTPUT_STREAMS][TAIL_TEXT_MAX];
    const struct last_words words = symptom_pick_words(&symptom, tails, quoted, START + after);

    assert_string_equal(words.of_stdout, of_stdout);
    assert_int_equal(words.stderr_is_stale, stderr_is_stale);
}

TEST(stdout_is_quoted_where_it_may_tell_more)
{
    begin("UserWarning: harmless\n");
    prints(OUTPUT_STDOUT, TRACEBACK, 5);
    assert_words(10, "Traceback (most recent call last):\n  File \"a.py\", line 1", true);
    begin("starting\n");
    prints(OUTPUT_STDOUT, "step 9\n", HOUR);
    assert_words(HOUR, "step 9", true);
    prints(OUTPUT_STDERR, "bad input\n", HOUR);
    assert_words(HOUR, "step 9", false);
    prints(OUTPUT_STDERR, TRACEBACK, HOUR);
    assert_words(HOUR, "", false);
    prints(OUTPUT_STDOUT, "n1:7 NCCL WARN no memory\nn1:7 NCCL INFO done\n", HOUR);
    assert_words(HOUR, "n1:7 NCCL WARN no memory", false);
}

TEST(last_words_are_shown_as_a_terminal_would)
{
    char text[TAIL_TEXT_MAX];

    begin("first\r\n\n1%\r99%\n\033[1;35mError\033[0m:\t\xff\n");
    tail_show(tail, "", text);
    assert_string_equal(text, "first\n99%\nError: \\xff");
}

TEST(any_bytes_give_last_words_that_json_takes)
{
    static char bytes[3 * TAIL_BYTES];
    char text[TAIL_TEXT_MAX];
    uint64_t seed = 7;

    begin("");
    for (int64_t round = 0, now = START; round < 200; round++, now += random_below(&seed, 3000)) {
        size_t count = (size_t)random_below(&seed, round % 20 ? 3000 : (int)sizeof(bytes));
        for (size_t i = 0; i < count; i++)
            bytes[i] = (char)random_below(&seed, 256);
        tail_add(&tails[random_below(&seed, 2)], bytes, count, now);
        const struct symptom symptom = symptom_while_alive(tails, 0, now);
        char quoted[OUTPUT_STREAMS][TAIL_TEXT_MAX];
        const struct last_words words = symptom_pick_words(&symptom, tails, quoted, now);
        json_t *all = json_pack("[sss]", symptom.detail, words.of_stdout, words.of_stderr);
        assert_non_null(all);
        json_decref(all);
    }
    tail_add(tail, "\nthe end", 8, HOUR);
    tail_show(tail, "", text);
    assert_true(ends_with(text, "\nthe end"));
}

TEST(the_last_words_outlast_the_streams)
{
    static struct output output;
    const struct watch_options options = {.show_ranks = "1"};
    struct error err;

    output_init(&output);
    assert_int_equal(output_open(&output,
                                 &(struct output_plan){&options, "h", 0, 2, .logs = {-1, -1},
                                                       .shares_console = true},
                                 &err),
                     0);
    assert_int_equal(write(output.engine_fds[OUTPUT_STDERR], "last", 4), 4);
    assert_true(output_close(&output, clock_now() + MINUTE, -1));
    output_copy_tails(&output, tails, 0);
    assert_int_equal(tail->length, 4);
    assert_memory_equal(tail->bytes, "last", 4);
}

TEST(out_of_memory_kills_are_counted_in_the_step)
{
    char path[256];

    assert_true(
        oom_find_counter("0::/slurmstepd.scope/job_7/step_0/user/task_1\n", path, sizeof(path)));
    assert_string_equal(path, "/sys/fs/cgroup/slurmstepd.scope/job_7/step_0/memory.events");
    assert_true(oom_find_counter("5:cpuset:/a\n4:memory:/slurm/uid_1/job_7/step_0/task_1\n0::/b\n",
                                 path, sizeof(path)));
    assert_string_equal(path,
                        "/sys/fs/cgroup/memory/slurm/uid_1/job_7/step_0/task_1/memory.oom_control");
    assert_false(oom_find_counter("0::/user.slice\n1:cpu:/step_0\n", path, sizeof(path)));
    assert_false(oom_find_counter("", path, sizeof(path)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lost_connection_is_told_from_a_failure_of_the_ranks_own),
        cmocka_unit_test(each_librarys_words_are_of_their_kind),
        cmocka_unit_test(words_count_only_while_they_are_recent),
        cmocka_unit_test(a_traceback_that_is_a_living_ranks_last_output_counts_at_any_age),
        cmocka_unit_test(a_time_out_counts_while_the_older_backend_sleeps_before_its_abort),
        cmocka_unit_test(a_wrong_command_is_told_by_its_words_and_its_status),
        cmocka_unit_test(the_status_of_mpi_abort_is_read_from_each_mpi),
        cmocka_unit_test(stdout_is_quoted_where_it_may_tell_more),
        cmocka_unit_test(last_words_are_shown_as_a_terminal_would),
        cmocka_unit_test(any_bytes_give_last_words_that_json_takes),
        cmocka_unit_test(the_last_words_outlast_the_streams),
        cmocka_unit_test(out_of_memory_kills_are_counted_in_the_step),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
