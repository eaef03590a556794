#include "unit.h"

#include <errno.h>
#include <unistd.h>

#include "net/address.h"
#include "net/channel.h"
#include "net/port.h"
#include "util/clock.h"

static struct error err;

static struct addresses addresses = {.items = {{"lo", "127.0.0.1", true},
                                               {"usb0", "169.254.3.1", false},
                                               {"eth0", "fe80::1", false},
                                               {"docker0", "172.17.0.1", false},
                                               {"eth0", "fd00::1", false},
                                               {"eth10", "10.0.0.1", false},
                                               {"eth1", "10.1.0.1", true},
                                               {"ib0", "10.2.0.1", false}}};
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
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
