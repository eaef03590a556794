#include "unit.h"

#include <errno.h>
#include <unistd.h>

#include "engine/nccl_conf.h"
#include "net/address.h"
#include "net/channel.h"
#include "net/port.h"
#include "proto/consistency.h"
#include "proto/diagnostics.h"
#include "util/clock.h"

static struct error err;

static struct addresses addresses = {.items = {{"lo", "127.0.0.1", .is_host_name = true},
                                               {"usb0", "169.254.3.1", .is_host_name = false},
                                               {"eth0", "fe80::1", .is_host_name = false},
                                               {"docker0", "172.17.0.1", .is_host_name = false},
                                               {"eth0", "fd00::1", .is_host_name = false},
                                               {"eth10", "10.0.0.1", .is_host_name = false},
                                               {"eth1", "10.1.0.1", .is_host_name = true},
                                               {"ib0", "10.2.0.1", .is_host_name = false}}};
static struct address best[ROUTES_MAX];

static const char *choice(struct address_wish wish, int count)
{
    addresses.count = count;
    return addresses_choose(&addresses, &wish, best, &err) > 0 ? best[0].number : "none";
}

TEST(all_usable_addresses_are_offered_in_order)
{
    const char *const expected[] = {"10.2.0.1", "10.1.0.1", "10.0.0.1", "fd00::1", "172.17.0.1"};

    addresses.count = 8;
    assert_int_equal(addresses_choose(&addresses, &(struct address_wish){0}, best, &err), 5);
    for (int i = 0; i < 5; i++)
        assert_string_equal(best[i].number, expected[i]);
}

static const char *nccl_choice(int count, const char *ifname, const char *family)
{
    addresses.count = count;
    const struct address *address = addresses_nccl_choice(&addresses, ifname, family);
    return address ? address->number : "none";
}

TEST(the_choice_of_nccl_is_foreseen)
{
    assert_string_equal(nccl_choice(8, NULL, NULL), "10.2.0.1");
    assert_string_equal(nccl_choice(7, NULL, NULL), "169.254.3.1");
    assert_string_equal(nccl_choice(1, NULL, NULL), "127.0.0.1");
    assert_string_equal(nccl_choice(8, "eth1,eth0", NULL), "fe80::1");
    assert_string_equal(nccl_choice(8, "eth", "AF_INET"), "10.0.0.1");
    assert_string_equal(nccl_choice(8, "=eth", NULL), "none");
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

    assert_int_equal(port_reserve(0, false, &held, &err), 0);
    for (int port = held.port; port < held.port + 4; port++) {
        assert_int_equal(bind_loopback(port, 0), -1);
        int server = bind_loopback(port, 1);
        assert_int_equal(listen(server, 1), 0);
        close(server);
    }
    assert_int_equal(port_reserve(held.port, false, &second, &err), -1);
    assert_contains(err.text, "choose another --port");
    port_release(&held);
}

TEST(a_pinned_port_may_be_in_time_wait)
{
    struct reservation held;

    assert_int_equal(port_reserve(0, false, &held, &err), 0);
    int server = bind_loopback(held.port, 1);
    assert_int_equal(listen(server, 1), 0);
    int client = port_connect("127.0.0.1", held.port, &err);
    close(accept(server, NULL, NULL));
    close(client);
    close(server);
    port_release(&held);
    assert_int_equal(bind_loopback(held.port, 0), -1);
    assert_int_equal(port_reserve(held.port, false, &held, &err), 0);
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

TEST(nccl_conf_prefers_a_network_and_rules_none_out)
{
    assert_string_equal(
        choice((struct address_wish){.nccl_ifname = "eth10:1", .only_prefers = true}, 8),
        "10.0.0.1");
    assert_string_equal(best[1].number, "10.2.0.1");
    assert_string_equal(
        choice((struct address_wish){.nccl_ifname = "none", .only_prefers = true}, 8), "10.2.0.1");
}

TEST(an_address_that_no_interface_name_gives_comes_late_and_is_marked)
{
    static const struct addresses routed = {
        .items = {{"lo", "127.0.0.1", .prefix = 8},
                  {"lo", "10.0.0.1", .prefix = 32},
                  {"lo:0", "10.0.0.2", .prefix = 32},
                  {"eth0", "169.254.0.1", .prefix = 16},
                  {"eth0", "10.1.0.1", .prefix = 24},
                  {"dummy0", "10.2.0.1", .prefix = 32},
                  {"eth1", "10.3.0.1", .prefix = 31},
                  {"eth1", "10.4.0.1", .prefix = 32, .is_host_name = true},
                  {"ib0", "10.5.0.1", .prefix = 24, .is_idle = true},
                  {"br0", "10.6.0.1", .prefix = 24, .is_idle = true, .is_host_name = true},
                  {"lo", "::1", .prefix = 128},
                  {"lo", "fd00::1", .prefix = 128}},
        .count = 12};
    struct text got = {0};
    int count = addresses_choose(&routed, &(struct address_wish){0}, best, &err);

    for (int i = 0; i < count; i++)
        text_add(&got, "%s%s%s, ", best[i].number, best[i].hidden_from_nccl ? " no NCCL" : "",
                 best[i].hidden_from_gloo ? " no gloo" : "");
    assert_string_equal(
        text_view(&got),
        "10.3.0.1, 10.2.0.1, fd00::1 no gloo, 10.0.0.1 no NCCL no gloo, 10.0.0.2 no NCCL, "
        "10.1.0.1 no NCCL no gloo, 10.4.0.1, 10.6.0.1 no NCCL, ");
    text_free(&got);
    assert_int_equal(
        addresses_choose(&routed, &(struct address_wish){.interface = "ib0"}, best, &err), -1);
    assert_contains(err.text, "ib0=10.5.0.1 (down)");
}

TEST(nccl_conf_is_read_as_nccl_reads_it)
{
    /* The file, the value of NCCL_A, and the note. */
    const char *const cases[][3] = {
        {"# NCCL_A=0\n\n  # NCCL_A = 0\nNCCL_A==x\nNCCL_A=2", "=x", NULL},
        {"NCCL_A=\nNCCL_A=2\n", "", NULL},
        {"# c\r\nNCCL_A=1\r\n", "1", "f, line 2: NCCL before 2.30"},
        {"\xef\xbb\xbf# c\nNCCL_A=1\n", "1", NULL},
        {"\xef\xbb\xbfNCCL_A=1\n", "unset", "byte-order mark"},
        {"export NCCL_A=1", "unset", "ignores this line"},
        {"NCCL_A = 1", "unset", "ignores this line"},
        {" NCCL_A=1", "unset", "ignores this line"},
        {"nccl_a=1", "unset", "ignores this line"},
        {"NCCL_A=\"1\"", "\"1\"", "part of the value"},
        {"NCCL_A=1 # c", "1 # c", "part of the value"},
        {"NCCL_A=1\rNCCL_B=2\r", "1\rNCCL_B=2", "lone carriage return"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct strlist settings = {0}, notes = {0};
        struct text contents = {0};
        text_add(&contents, "%s", cases[i][0]);
        nccl_conf_parse("f", &contents, &settings, &notes);
        const char *value = env_get(&settings, "NCCL_A");
        assert_string_equal(value ? value : "unset", cases[i][1]);
        assert_int_equal(notes.count, cases[i][2] != NULL);
        if (cases[i][2])
            assert_contains(notes.items[0], cases[i][2]);
        strlist_free(&settings);
        strlist_free(&notes);
        text_free(&contents);
    }
}

TEST(long_values_are_shown_where_they_differ)
{
    for (int same = 0; same < 3000; same += same < 100 ? 7 : 700) {
        json_t *diagnostics = json_object();
        for (int rank = 0; rank < 2; rank++) {
            struct text value = {0};
            for (int i = 0; i < 3000; i++)
                text_add(&value, "%s", i != same ? "\xc3\xa9" : rank ? "ONE" : "ZERO");
            consistency_add(diagnostics, TOPIC_OPTIONS, json_pack("{ss}", "a", text_view(&value)),
                            "n", rank);
            text_free(&value);
        }
        consistency_evaluate(diagnostics, false);
        assert_int_equal(diagnostics_check(diagnostics, &err), -1);
        assert_contains(strstr(err.text, "ONE"), "ZERO");
        assert_null(strstr(err.text, "\\x"));
        assert_in_range(strlen(err.text), 0, 600);
        json_decref(diagnostics);
    }
}

TEST(the_best_sixteen_of_very_many_addresses_are_offered)
{
    static struct addresses many;

    for (; many.count < ADDRESSES_MAX; many.count++) {
        struct address *one = &many.items[many.count];
        (void)format_into(one->interface, sizeof(one->interface), "eth%d", many.count);
        (void)format_into(one->number, sizeof(one->number), "fd00::%x", many.count);
    }
    many.items[ADDRESSES_MAX - 1].is_host_name = true;
    assert_int_equal(addresses_choose(&many, &(struct address_wish){0}, best, &err), 16);
    assert_string_equal(best[0].interface, "eth1023");
    assert_string_equal(best[15].interface, "eth14");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_best_address_is_chosen),
        cmocka_unit_test(the_user_can_pin_the_address),
        cmocka_unit_test(reserved_ports_admit_only_a_server),
        cmocka_unit_test(a_pinned_port_may_be_in_time_wait),
        cmocka_unit_test(a_message_may_arrive_a_byte_at_a_time),
        cmocka_unit_test(all_usable_addresses_are_offered_in_order),
        cmocka_unit_test(the_choice_of_nccl_is_foreseen),
        cmocka_unit_test(nccl_conf_prefers_a_network_and_rules_none_out),
        cmocka_unit_test(an_address_that_no_interface_name_gives_comes_late_and_is_marked),
        cmocka_unit_test(nccl_conf_is_read_as_nccl_reads_it),
        cmocka_unit_test(long_values_are_shown_where_they_differ),
        cmocka_unit_test(the_best_sixteen_of_very_many_addresses_are_offered),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
