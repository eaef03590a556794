#include "unit.h"

#include <sys/socket.h>

#include "keeper/auth.h"
#include "keeper/kvs.h"
#include "keeper/rendezvous.h"
#include "net/port.h"
#include "proto/consistency.h"
#include "proto/diagnostics.h"
#include "proto/handshake.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/json.h"

#define FIRST_HALF "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define SECOND_HALF "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"

static struct error err;
static struct auth auth;
static struct rendezvous rendezvous;
static struct kvs kvs;
static int port;

static bool admit(void *context, struct conn *conn, const json_t *greeting)
{
    (void)context;
    if (strcmp(string_in(greeting, "role"), "board") == 0)
        kvs_admit(&kvs, conn);
    else
        conns_adopt(&rendezvous.conns, conn);
    return true;
}

static void open_keeper(int nodes)
{
    assert_int_equal(loop_open(&err), 0);
    port = 0;
    auth = (struct auth){.listener = port_listen(&port, &err),
                         .secret = FIRST_HALF SECOND_HALF,
                         .callers = nodes,
                         .admit = admit};
    auth_open(&auth);
    rendezvous_open(&rendezvous, nodes);
    kvs_open(&kvs);
}

static void close_keeper(void)
{
    auth_close(&auth);
    fd_close(&auth.listener);
    rendezvous_close(&rendezvous);
    kvs_close(&kvs);
    loop_close();
}

static struct channel call(void)
{
    struct channel channel = channel_on(port_connect("127.0.0.1", port, &err));

    assert_int_equal(poll_one(channel.fd, POLLOUT, clock_now() + 10L * SECOND, &err), 1);
    return channel;
}

/* Single quotes stand for double ones. */
static json_t *parse(const char *json)
{
    char text[1024];

    assert_true(format_into(text, sizeof(text), "%s", json));
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    json_t *value = json_loads(text, 0, NULL);
    assert_non_null(value);
    return value;
}

static void send_text(struct channel *channel, const char *json)
{
    assert_int_equal(channel_send(channel, parse(json), clock_now() + SECOND, &err), 0);
}

/* Serves until the channel has a message that holds part, or for NULL is closed. */
static void expect(struct channel *channel, const char *part)
{
    int64_t deadline = clock_now() + 10L * SECOND;
    json_t *message;
    int got;

    while ((got = channel_read(channel, &message, &err)) == 0) {
        assert_true(clock_now() < deadline);
        assert_int_equal(loop_turn(clock_now() + 10, &err), 0);
        if (rendezvous_is_complete(&rendezvous))
            rendezvous_answer(&rendezvous,
                              (struct rendezvous_message){RENDEZVOUS_RETRY,
                                                          .retry = {rendezvous.round.first_route,
                                                                    rendezvous.round.last_route}});
    }
    assert_int_equal(got, part ? 1 : -1);
    char *text = json_dumps(message, JSON_COMPACT);
    if (part)
        assert_contains(text, part);
    free(text);
    json_decref(message);
}

static struct channel call_as(const char *role)
{
    struct channel channel = call();

    assert_int_equal(
        channel_send(&channel, handshake_greeting(FIRST_HALF SECOND_HALF, role, 0), 0, &err), 0);
    expect(&channel, SECOND_HALF);
    return channel;
}

TEST(the_rendezvous_names_the_missing_and_then_releases_all)
{
    open_keeper(2);
    struct channel first = call_as("roll"), second = call_as("roll");
    for (int round = 0; round < 2; round++) {
        send_text(&first, "{'type':'report','report.node':0,'report.route':3}");
        send_text(&first, "{'type':'ask'}");
        expect(&first, "{\"nodes\":[1],\"type\":\"missing\"}");
        send_text(&second, "{'type':'report','report.node':1,'report.route':1,"
                           "'diagnostics':{'warnings':{'w':{'host':'b','hosts':1}}}}");
        expect(&first, "\"warnings\"");
        expect(&second, "{\"retry.from_route\":1,\"retry.because_of\":3,\"type\":\"retry\"}");
    }
    channel_close(&first);
    channel_close(&second);
    close_keeper();
}

TEST(strangers_learn_nothing_and_delay_nobody)
{
    struct channel silent[300];

    open_keeper(2);
    struct channel first = call_as("roll"), wrong = call();
    send_text(&wrong, "{'secret':'" SECOND_HALF "'}");
    expect(&wrong, NULL);
    for (size_t i = 0; i < COUNT_OF(silent); i++) {
        silent[i] = call();
        assert_int_equal(loop_turn(0, &err), 0);
    }
    struct channel second = call_as("roll");
    send_text(&first, "{'type':'report','report.node':0,'report.route':0}");
    send_text(&second, "{'type':'report','report.node':1,'report.route':0}");
    expect(&second, "retry");
    expect(&first, "retry");
    channel_close(&second);
    expect(&first, "{\"nodes\":[1],\"type\":\"lost\"}");
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        channel_close(&silent[i]);
    channel_close(&first);
    channel_close(&wrong);
    close_keeper();
}

TEST(the_kvs_answers_when_a_key_comes_and_counts)
{
    char long_key[300];

    open_keeper(1);
    struct channel reader = call_as("board"), gone = call_as("board"), writer = call_as("board");
    send_text(&reader, "{'get':'id'}");
    send_text(&gone, "{'get':'id'}");
    channel_close(&gone);
    send_text(&writer, "{'count':'id'}");
    expect(&writer, "{\"count\":0}");
    send_text(&writer, "{'put':'id','value':'abc'}");
    expect(&writer, "{\"done\":true}");
    expect(&reader, "{\"value\":\"abc\"}");
    send_text(&reader, "{'count':'id'}");
    expect(&reader, "{\"count\":1}");
    assert_true(format_into(long_key, sizeof(long_key), "{'get':'%0257d'}", 0));
    send_text(&reader, long_key);
    expect(&reader, "256 bytes at most");
    send_text(&reader, "{'put':'id','value':7}");
    expect(&reader, NULL);
    channel_close(&reader);
    channel_close(&writer);
    close_keeper();
}

static void keep_reason(void *reason, struct conn *conn, const char *why)
{
    (void)conn;
    error_set(reason, STATUS_FAILED, "%s", why);
}

TEST(a_peer_that_never_reads_is_lost_when_its_queue_is_full)
{
    static const char block[1 << 20];
    struct error reason = {0};
    struct conns conns = {.lose = keep_reason, .context = &reason};
    int ends[2];

    assert_int_equal(loop_open(&err), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    struct conn *conn = conns_add(&conns, ends[0]);
    for (size_t sent = 0; sent <= SEND_QUEUE_MAX + sizeof(block); sent += sizeof(block)) {
        assert_int_equal(conn->sender.error, 0);
        sender_send(&conn->sender, block, sizeof(block));
    }
    conn_send(conn, json_object());
    assert_int_equal(loop_turn(clock_now() + 10L * SECOND, &err), 0);
    assert_string_equal(reason.text, "the other end does not read");
    assert_int_equal(conns.count, 0);
    fd_close(&ends[1]);
    loop_close();
}

/* Rank i has traits[i], and is on node ni. */
static json_t *evaluate(enum topic topic, char *const *settings, bool strict)
{
    json_t *all = json_object();

    for (int rank = 0; settings[rank]; rank++) {
        json_t *one = json_object();
        const char host[] = {'n', (char)('0' + rank), '\0'};
        consistency_add(one, topic, parse(settings[rank]), host, rank);
        assert_int_equal(diagnostics_merge(all, one, &err), 0);
        json_decref(one);
    }
    consistency_evaluate(all, strict);
    return all;
}

TEST(the_odd_one_out_is_named_even_if_it_is_rank_0)
{
    char *const *variables = WORDS("{'A':'A=1','B':'B=1'}", "{'B':'B=1'}", "{'B':'B=1'}");
    json_t *diagnostics = evaluate(TOPIC_NCCL_VARIABLES, variables, false);
    struct strlist lines = {0};

    diagnostics_list_warnings(diagnostics, "n0", &lines);
    assert_contains(lines.items[0], "n0 has A=1, but n1 and 1 more node have no A;");
    assert_int_equal(diagnostics_check(diagnostics, &err), 0);
    strlist_free(&lines);
    json_decref(diagnostics);
    diagnostics = evaluate(TOPIC_NCCL_VARIABLES, variables, true);
    assert_int_equal(diagnostics_check(diagnostics, &err), -1);
    json_decref(diagnostics);
    diagnostics =
        evaluate(TOPIC_OPTIONS, WORDS("{'--seed':'--seed 1'}", "{'--seed':'--seed 2'}"), false);
    assert_int_equal(diagnostics_check(diagnostics, &err), -1);
    assert_contains(err.text, "rank 1 on n1 has --seed 2, but rank 0 on n0 has --seed 1;");
    json_decref(diagnostics);
    diagnostics = evaluate(TOPIC_DRIVER, WORDS("{'a':'a 1'}", "{'a':'a 1'}"), true);
    assert_int_equal(json_object_size(diagnostics), 0);
    json_decref(diagnostics);
}

TEST(diagnostics_fold_equal_news)
{
    json_t *diagnostics = json_object();
    struct strlist lines = {0};
    struct error fault;

    for (char *const *host = WORDS("n10", "n9", "n9", "n11"); *host; host++)
        diagnostics_add_warning(diagnostics, *host, "slow");
    diagnostics_list_warnings(diagnostics, "n1", &lines);
    assert_string_equal(lines.items[0], "on n9 and 2 more nodes: slow");
    assert_int_equal(diagnostics_check(diagnostics, &err), 0);
    for (int rank = 9; rank > 6; rank--) {
        error_set(&fault, 120 + rank - 2, "fault %d", rank);
        diagnostics_add_fault(diagnostics, "n2", rank, &fault);
    }
    assert_int_equal(diagnostics_check(diagnostics, &err), -1);
    assert_string_equal(err.text, "3 ranks cannot start; the first is rank 7 on n2: fault 7");
    assert_int_equal(err.status, 125);
    strlist_free(&lines);
    json_decref(diagnostics);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rendezvous_names_the_missing_and_then_releases_all),
        cmocka_unit_test(strangers_learn_nothing_and_delay_nobody),
        cmocka_unit_test(the_kvs_answers_when_a_key_comes_and_counts),
        cmocka_unit_test(a_peer_that_never_reads_is_lost_when_its_queue_is_full),
        cmocka_unit_test(the_odd_one_out_is_named_even_if_it_is_rank_0),
        cmocka_unit_test(diagnostics_fold_equal_news),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
