#include "unit.h"

#include <errno.h>
#include <unistd.h>

#include "keeper/findings.h"
#include "keeper/keeper.h"
#include "keeper/roll.h"
#include "net/address.h"
#include "net/port.h"
#include "util/clock.h"

#define FIRST_HALF "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define SECOND_HALF "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"

static struct error err;

static const char *choice(struct address_wish wish, int count)
{
    static struct addresses addresses = {.items = {{"lo", "127.0.0.1", true},
                                                   {"usb0", "169.254.3.1", false},
                                                   {"eth0", "fe80::1", false},
                                                   {"docker0", "172.17.0.1", false},
                                                   {"eth0", "fd00::1", false},
                                                   {"eth10", "10.0.0.1", false},
                                                   {"eth1", "10.1.0.1", true},
                                                   {"ib0", "10.2.0.1", false}}};

    addresses.count = count;
    const struct address *best = addresses_choose(&addresses, &wish, &err);
    return best ? best->number : "none";
}

TEST(the_best_address_is_chosen)
{
    const char *const by_count[] = {"none",    "none",     "none",     "none",    "172.17.0.1",
                                    "fd00::1", "10.0.0.1", "10.1.0.1", "10.2.0.1"};

    for (int count = 0; count <= 8; count++)
        assert_string_equal(choice((struct address_wish){0}, count), by_count[count]);
    assert_string_equal(choice((struct address_wish){.one_node = true}, 8), "127.0.0.1");
}

TEST(the_user_can_pin_the_address)
{
    assert_string_equal(choice((struct address_wish){.interface = "eth10", .nccl_ifname = "ib"}, 8),
                        "10.0.0.1");
    assert_string_equal(choice((struct address_wish){.interface = "10.0.0.0/15"}, 8), "10.1.0.1");
    assert_string_equal(choice((struct address_wish){.interface = "fd00::/8"}, 8), "fd00::1");
    assert_string_equal(choice((struct address_wish){.nccl_ifname = "eth"}, 8), "10.1.0.1");
    assert_string_equal(choice((struct address_wish){.nccl_ifname = "^ib,eth1"}, 8), "fd00::1");
    assert_string_equal(choice((struct address_wish){.nccl_ifname = "^=ib0,eth1"}, 8), "10.0.0.1");
    assert_string_equal(choice((struct address_wish){.nccl_ifname = "=eth"}, 8), "none");
    assert_contains(err.text, "NCCL_SOCKET_IFNAME==eth matches no address");
    assert_string_equal(choice((struct address_wish){.interface = "lo"}, 8), "none");
    assert_contains(err.text, "ib0=10.2.0.1");
}

/* A socket bound to the port on loopback, or -1. */
static int bind_loopback(int port, int reuse)
{
    union socket_address address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    assert_true(address_parse("127.0.0.1", port, &address));
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse)), 0);
    if (bind(fd, &address.any, sizeof(address)) == 0)
        return fd;
    close(fd);
    return -1;
}

TEST(reserved_ports_admit_only_a_server)
{
    struct reservation held, second;

    assert_int_equal(port_reserve(0, &held, &err), 0);
    for (int port = held.port; port < held.port + 4; port++) {
        assert_int_equal(bind_loopback(port, 0), -1);
        int server = bind_loopback(port, 1);
        assert_int_equal(listen(server, 1), 0);
        close(server);
    }
    assert_int_equal(port_reserve(held.port, &second, &err), -1);
    assert_contains(err.text, "choose another --port");
    port_release(&held);
}

TEST(a_pinned_port_may_be_in_time_wait)
{
    struct reservation held;

    assert_int_equal(port_reserve(0, &held, &err), 0);
    int server = bind_loopback(held.port, 1);
    assert_int_equal(listen(server, 1), 0);
    int client = port_connect("127.0.0.1", held.port, &err);
    close(accept(server, NULL, NULL));
    close(client);
    close(server);
    port_release(&held);
    assert_int_equal(bind_loopback(held.port, 0), -1);
    assert_int_equal(port_reserve(held.port, &held, &err), 0);
    port_release(&held);
}

TEST(a_message_may_arrive_a_byte_at_a_time)
{
    static const char frame[] = "\0\0\0\3[7]";
    json_t *message;
    int pair[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    struct channel channel = channel_on(pair[0]);
    for (size_t i = 0; i < sizeof(frame) - 1; i++) {
        assert_int_equal(write(pair[1], frame + i, 1), 1);
        assert_int_equal(channel_read(&channel, &message, &err), i == sizeof(frame) - 2);
    }
    assert_int_equal(json_integer_value(json_array_get(message, 0)), 7);
    json_decref(message);
    assert_int_equal(write(pair[1], "GET ", 4), 4);
    assert_int_equal(channel_read(&channel, &message, &err), -1);
    channel_close(&channel);
    close(pair[1]);
}

static struct roll roll;
static int roll_port;

static void open_roll(int nodes)
{
    assert_int_equal(
        roll_open(&roll, port_listen(&roll_port, &err), FIRST_HALF SECOND_HALF, nodes, &err), 0);
}

static struct channel call(void)
{
    struct channel channel = channel_on(port_connect("127.0.0.1", roll_port, &err));

    assert_int_equal(poll_one(channel.fd, POLLOUT, clock_now() + 10L * SECOND, &err), 1);
    return channel;
}

static void send_text(struct channel *channel, const char *json)
{
    assert_int_equal(channel_send(channel, json_loads(json, 0, NULL), clock_now() + SECOND, &err),
                     0);
}

/* Serves the roll until the channel has a message that holds part, or for NULL is closed. */
static void expect(struct channel *channel, const char *part)
{
    int64_t deadline = clock_now() + 10L * SECOND;
    json_t *message;
    int got;

    while ((got = channel_read(channel, &message, &err)) == 0) {
        struct pollfd fds[] = {{.fd = roll.events, .events = POLLIN},
                               {.fd = channel->fd, .events = POLLIN}};
        assert_true(poll_until(fds, 2, deadline, &err) > 0);
        if (fds[0].revents)
            assert_int_equal(roll_serve(&roll, &err), 0);
    }
    assert_int_equal(got, part ? 1 : -1);
    char *text = json_dumps(message, JSON_COMPACT);
    if (part)
        assert_contains(text, part);
    free(text);
    json_decref(message);
}

static struct channel call_as_node(void)
{
    struct channel channel = call();

    send_text(&channel, "{\"secret\":\"" FIRST_HALF "\"}");
    expect(&channel, SECOND_HALF);
    return channel;
}

TEST(the_roll_names_the_missing_and_then_releases_all)
{
    open_roll(2);
    struct channel first = call_as_node(), second = call_as_node();
    for (int round = 0; round < 2; round++) {
        send_text(&first, "{\"node\":0,\"findings\":{}}");
        send_text(&first, "{\"ask\":true}");
        expect(&first, "\"missing\":[1]");
        send_text(&second,
                  "{\"node\":1,\"findings\":{\"warnings\":{\"w\":{\"host\":\"b\",\"hosts\":1}}}}");
        expect(&first, "\"warnings\"");
        expect(&second, "{\"findings\":{}}");
    }
    assert_int_equal(roll.events, -1);
    channel_close(&first);
    channel_close(&second);
}

TEST(strangers_learn_nothing_and_delay_nobody)
{
    struct channel silent[300];

    open_roll(2);
    struct channel first = call_as_node(), wrong = call();
    send_text(&wrong, "{\"secret\":\"" SECOND_HALF "\"}");
    expect(&wrong, NULL);
    for (size_t i = 0; i < COUNT_OF(silent); i++) {
        silent[i] = call();
        assert_int_equal(roll_serve(&roll, &err), 0);
    }
    struct channel second = call_as_node();
    send_text(&first, "{\"node\":0,\"findings\":{}}");
    send_text(&second, "{\"node\":1,\"findings\":{}}");
    expect(&second, "findings");
    expect(&first, "findings");
    channel_close(&second);
    expect(&first, "\"lost\":[1]");
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        channel_close(&silent[i]);
    channel_close(&first);
    channel_close(&wrong);
    roll_close(&roll);
}

TEST(findings_fold_equal_news)
{
    json_t *findings = json_object();
    struct strlist lines = {0};
    struct error fault;

    for (char *const *host = WORDS("n10", "n9", "n9", "n11"); *host; host++)
        assert_int_equal(findings_add_warning(findings, *host, "slow", &err), 0);
    findings_list_warnings(findings, "n1", &lines);
    assert_string_equal(lines.items[0], "on n9 and 2 more nodes: slow");
    assert_int_equal(findings_check(findings, &err), 0);
    for (int rank = 9; rank > 6; rank--) {
        error_set(&fault, 120 + rank - 2, "fault %d", rank);
        assert_int_equal(findings_add_fault(findings, "n2", rank, &fault, &err), 0);
    }
    assert_int_equal(findings_check(findings, &err), -1);
    assert_string_equal(err.text, "3 ranks cannot start; the first is rank 7 on n2: fault 7");
    assert_int_equal(err.status, 125);
    strlist_free(&lines);
    json_decref(findings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_best_address_is_chosen),
        cmocka_unit_test(the_user_can_pin_the_address),
        cmocka_unit_test(reserved_ports_admit_only_a_server),
        cmocka_unit_test(a_pinned_port_may_be_in_time_wait),
        cmocka_unit_test(a_message_may_arrive_a_byte_at_a_time),
        cmocka_unit_test(the_roll_names_the_missing_and_then_releases_all),
        cmocka_unit_test(strangers_learn_nothing_and_delay_nobody),
        cmocka_unit_test(findings_fold_equal_news),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
