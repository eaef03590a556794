/* A real keeper, for which the test plays the watchers, the engines and the other keeper. */
#include "unit.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/keeper.h"
#include "net/local.h"
#include "net/port.h"
#include "proc/process.h"
#include "proto/rendezvous.h"
#include "proto/watch.h"
#include "util/file.h"
#include "util/json.h"

#define SECRET "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaabbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"

static struct error err;
static struct keeper keeper;
static pid_t task;

static int64_t soon(void)
{
    return clock_now() + 20L * SECOND;
}

static void send_json(struct channel *channel, json_t *json)
{
    assert_int_equal(channel_send(channel, json, soon(), &err), 0);
}

/* Valid until the next call. */
static json_t *receive(struct channel *channel)
{
    static json_t *last;

    json_decref(last);
    assert_int_equal(channel_await(channel, &last, soon(), &err), 1);
    return last;
}

static struct message receive_message(struct channel *channel, enum message_type type)
{
    struct message message;

    assert_int_equal(message_parse(receive(channel), &message, &err), 0);
    assert_int_equal(message.type, type);
    return message;
}

/* One process stands for the tasks of all ranks. */
static void start_keeper(bool head, int ranks, int head_port)
{
    static const struct watch_options watch = {.on = true};
    const struct keeper_settings settings = {.head = head, .watch = &watch, .start_timeout = HOUR};
    struct keeper_job job = {.info = {"n0", "127.0.0.1", .keeper_port = head_port, .secret = SECRET,
                                      .ids = {.job = "", .step = "", .run_id = ""}},
                             .nodes = 1,
                             .ranks = ranks,
                             .processes = json_array(),
                             .routes = {{{.interface = "lo", .number = "127.0.0.1"}}, 1}};
    struct process process;

    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    if ((task = fork()) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
        sleep_until(NEVER);
    assert_true(process_find(task, &process));
    for (int rank = 0; rank < ranks; rank++)
        json_array_append_new(job.processes, json_pack("[iI]", task, (json_int_t)process.born));
    assert_int_equal(keeper_start(&keeper, &settings, &err), 0);
    assert_int_equal(keeper_configure(&keeper, &job, soon(), &err), 0);
    json_decref(job.processes);
}

static void end_tasks(void)
{
    channel_close(&keeper.channel);
    assert_int_equal(kill(task, SIGKILL), 0);
    assert_int_equal(waitpid(task, NULL, 0), task);
}

/* The keeper is this process's orphan. */
static void expect_keeper_to_end(void)
{
    int status = -1;

    for (int64_t deadline = soon(); waitpid(-1, &status, WNOHANG) == 0 && clock_now() < deadline;)
        sleep_until(clock_now() + 10);
    assert_int_equal(status, 0);
}

static struct channel connect_watcher(int rank)
{
    struct channel watcher = channel_on(local_connect(keeper.name, &err));

    send_json(&watcher, message_pack(&(struct message){.type = MESSAGE_HELLO, .rank = rank}));
    return watcher;
}

static void leave(struct channel *watcher)
{
    send_json(watcher, message_pack(&(struct message){.type = MESSAGE_LEAVING}));
    channel_close(watcher);
}

static struct channel call_head(const char *role)
{
    struct channel channel = channel_on(port_connect("127.0.0.1", keeper.control_port, &err));

    assert_int_equal(handshake(&channel, keeper.secret, role, 0, soon(), &err), 1);
    return channel;
}

TEST(a_relay_with_a_full_link_passes_orders_on_and_sends_all_before_it_ends)
{
    enum { WARNINGS = 6000 };
    static char text[2048];
    int port = 0, listener = port_listen(&port, &err);
    union socket_address peer;

    memset(text, 'x', sizeof(text) - 1);
    start_keeper(false, 1, port);
    assert_int_equal(poll_one(listener, POLLIN, soon(), &err), 1);
    struct channel link = channel_on(port_accept(listener, 0, &peer));
    assert_true(handshake_is_greeting(SECRET, receive(&link)));
    send_json(&link, handshake_proof(SECRET));
    struct channel watcher = connect_watcher(0);
    for (int i = 0; i < WARNINGS; i++)
        send_json(&watcher,
                  message_pack(&(struct message){MESSAGE_WARNING, .attempt = i, .text = text}));
    send_json(&link, message_pack(&(struct message){.type = MESSAGE_STOP}));
    receive_message(&watcher, MESSAGE_STOP);
    leave(&watcher);
    end_tasks();
    for (int i = 0; i < WARNINGS; i++)
        assert_int_equal(receive_message(&link, MESSAGE_WARNING).attempt, i);
    expect_keeper_to_end();
    channel_close(&link);
    fd_close(&listener);
}

static void release_job(int ranks)
{
    struct channel node = call_head(ROLE_RENDEZVOUS);
    json_t *rows = json_array(), *diagnostics = json_pack("{so}", "rows", rows);

    for (int rank = 0; rank < ranks; rank++)
        json_array_append_new(rows,
                              json_pack("{sisiss}", "rank", rank, "node_rank", 0, "host", "n0"));
    for (int round = 0; round < 2; round++) {
        send_json(&node,
                  rendezvous_pack(&(struct rendezvous_message){
                      .type = RENDEZVOUS_REPORT, .diagnostics = round ? diagnostics : NULL}));
        assert_string_equal(string_in(receive(&node), "type"), round ? "release" : "settled");
    }
    json_decref(diagnostics);
    channel_close(&node);
}

/* It lowers the hard limit, and so comes last. */
TEST(clients_of_the_kvs_leave_descriptors_for_watchers_that_come_late)
{
    enum { FILES = 290, RANKS = 100 };
    struct channel clients[FILES], watchers[RANKS];
    const char *refusal = NULL;
    int count = 0;

    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){FILES, FILES}), 0);
    start_keeper(true, RANKS, 0);
    release_job(RANKS);
    for (; !refusal; count++) {
        clients[count] = call_head(ROLE_KVS);
        send_json(&clients[count], json_pack("{ss}", "count", "clients"));
        refusal = string_in(receive(&clients[count]), "error");
    }
    assert_contains(refusal, "(ulimit -Hn) above 290");
    assert_in_range(count, RANKS, FILES - RANKS);
    const struct message exited = {MESSAGE_EXITED, .exit = {BLAME_NONE, .what = "exited"}};
    for (int rank = 0; rank < RANKS; rank++) {
        watchers[rank] = connect_watcher(rank);
        send_json(&watchers[rank], message_pack(&exited));
        receive_message(&watchers[rank], MESSAGE_RECEIPT);
    }
    for (int rank = 0; rank < RANKS; rank++) {
        receive_message(&watchers[rank], MESSAGE_STOP);
        send_json(&watchers[rank], message_pack(&(struct message){.type = MESSAGE_CLEARED}));
    }
    for (int rank = 0; rank < RANKS; rank++) {
        assert_int_equal(receive_message(&watchers[rank], MESSAGE_DONE).done.status, 0);
        leave(&watchers[rank]);
    }
    while (count > 0)
        channel_close(&clients[--count]);
    end_tasks();
    expect_keeper_to_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_relay_with_a_full_link_passes_orders_on_and_sends_all_before_it_ends),
        cmocka_unit_test(clients_of_the_kvs_leave_descriptors_for_watchers_that_come_late),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
