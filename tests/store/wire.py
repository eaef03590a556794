"""The store, byte by byte: waits, rude clients and limits."""

import os
import resource
import ssl

from harness import (
    ADD,
    APPEND,
    BARRIER,
    CANCEL_WAIT,
    CHECK,
    COMPARE_SET,
    DELETE_KEY,
    GET,
    GREETING,
    MIB,
    MULTI_GET,
    MULTI_SET,
    NUM_KEYS,
    QUEUE_POP,
    QUEUE_PUSH,
    SET,
    WAIT,
    Server,
    equal,
    fields,
    request,
    run_tests,
    until,
)

OVER, CANCELLED = b"\0", b"\1"
LONGEST = os.urandom(8 * MIB)
MOST_KEYS = 128 * 1024
FILES_SPARED = 32


def assert_serves(client):
    equal(client.ask(SET, b"probe", b"fine"), b"")
    equal(client.ask(GET, b"probe"), fields(b"fine"))


def test_a_wait_ends_with_its_last_key_however_that_is_written():
    writes = [
        (SET, b"b", b""),
        (ADD, b"b", 1),
        (APPEND, b"b", b"x"),
        (COMPARE_SET, b"b", b"", b"x"),
        (MULTI_SET, 1, b"b", b"x"),
        (BARRIER, b"b", 1),
        (QUEUE_PUSH, b"b", b"x"),
    ]
    for write in writes:
        with Server() as store:
            waiter, writer = store.connect(), store.connect()
            equal(waiter.ask(WAIT, 3, b"a", b"b", b"a"), b"")
            writer.ask(SET, b"a", b"")
            equal(waiter.replies(), b"")
            writer.ask(*write)
            waiter.expect(OVER)
            equal(waiter.ask(CANCEL_WAIT), CANCELLED)


def test_a_compare_set_that_stores_nothing_ends_no_wait():
    with Server() as store:
        waiter, writer = store.connect(), store.connect()
        waiter.ask(WAIT, 1, b"a")
        equal(writer.ask(COMPARE_SET, b"a", b"old", b"new"), fields(b"old"))
        equal(waiter.replies(), b"")


def test_each_push_wakes_one_waiter_in_turn_and_never_twice():
    with Server() as store:
        first, gone, last, writer = (store.connect() for _ in range(4))
        for client in first, gone, last:
            client.ask(WAIT, 1, b"q")
        equal(gone.ask(CANCEL_WAIT), CANCELLED)
        writer.ask(QUEUE_PUSH, b"q", b"one")
        equal([first.replies(), gone.replies(), last.replies()], [OVER, b"", b""])
        equal(first.ask(QUEUE_POP, b"q"), fields(1, b"one"))
        first.ask(WAIT, 1, b"other")
        writer.ask(QUEUE_PUSH, b"q", b"two")
        equal([first.replies(), gone.replies(), last.replies()], [b"", b"", OVER])


def test_a_barrier_releases_3000_clients_at_its_last_arrival():
    with Server() as store:
        crowd = [store.connect() for _ in range(2999)]
        for client in crowd:
            client.send(BARRIER, b"all", 3000)
        last = store.connect()
        until(lambda: last.ask(GET, b"all") == fields(b"2999"))
        equal(crowd[0].replies(), b"")
        last.send(BARRIER, b"all", 3000)
        for client in [last, *crowd]:
            client.expect(OVER)
        store.expect_rest()


def test_silent_slow_and_deaf_clients_delay_nobody():
    with Server() as store:
        good, slow, deaf = store.connect(), store.connect(greet=False), store.connect()
        silent = [store.connect(greet=False) for _ in range(50)]
        good.ask(SET, b"long", LONGEST)
        deaf.write(request(GET, b"long") * 4)
        for byte in GREETING + request(MULTI_SET, 2, b"a", b"1", b"b", b"2"):
            slow.write(bytes([byte]))
            assert_serves(good)
        store.expect_rest()
        equal(slow.ask(MULTI_GET, 2, b"b", b"a"), fields(b"2", b"1"))
        deaf.expect(fields(LONGEST) * 4)
        silent[0].write(GREETING)
        assert_serves(silent[0])


def test_a_request_that_is_cut_off_anywhere_changes_nothing():
    whole = request(MULTI_SET, 2, b"a", b"1", b"b", b"2")
    with Server() as store:
        good = store.connect()
        good.replies()
        before = store.descriptors()
        for length in range(len(whole)):
            client = store.connect()
            client.ask(WAIT, 1, b"a")
            client.write(whole[:length])
            client.reset() if length % 2 else client.socket.close()
        until(lambda: store.descriptors() == before)
        equal(good.ask(NUM_KEYS), fields(0))
        good.write(whole)
        equal(good.ask(NUM_KEYS), fields(2))


def test_what_a_client_sent_just_before_it_left_is_stored():
    with Server() as store:
        reader, writer = store.connect(), store.connect()
        writer.replies()
        with store.stopped():
            writer.send(SET, b"last", b"words")
            writer.reset()
        reader.send(WAIT, 1, b"last")
        reader.expect(OVER)


def test_a_reply_under_way_keeps_its_value_through_later_writes():
    with Server() as store:
        reader, writer = store.connect(), store.connect()
        writer.ask(MULTI_SET, 2, b"a", LONGEST, b"b", b"short")
        reader.send(MULTI_GET, 4, b"a", b"b", b"a", b"a")
        reader.expect(fields(len(LONGEST)))
        writer.ask(APPEND, b"a", b"more")
        writer.send(GET, b"a")
        writer.expect(fields(LONGEST + b"more"))
        writer.ask(DELETE_KEY, b"a")
        reader.expect(LONGEST + fields(b"short", LONGEST, LONGEST))


def test_300_readers_of_the_longest_value_share_one_copy():
    with Server(sanitized=False) as store:
        store.connect().ask(SET, b"a", LONGEST)
        before = store.status("VmRSS")
        readers = [store.connect() for _ in range(300)]
        for reader in readers:
            reader.send(GET, b"a")
            reader.expect(fields(len(LONGEST)))
        assert store.status("VmRSS") - before < 64 * 1024
        readers[-1].expect(LONGEST)


def test_garbage_and_unknown_opcodes_each_earn_one_line():
    hello = ssl.MemoryBIO()
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), hello).do_handshake()
    except ssl.SSLWantReadError:
        hello = hello.read()
    kinds = [
        ("opcode 19 is unknown", [GREETING + b"\x13", GREETING + b"\xff"]),
        ("does not speak", [b"GET / HTTP/1.0\r\n\r\n", b"\0\xff\xff\xff\xff"]),
        ("before 2.2", [request(3, b"init/", 1), request(0, b"/key", b"value")]),
        ("TLS", [hello, hello]),
    ]
    with Server() as store:
        good = store.connect()
        for words, openings in kinds:
            for opening in openings:
                client = store.connect(greet=False)
                client.write(opening)
                client.expect_hangup()
                assert_serves(good)
            store.expect_line("127.0.0.1", words, "--store=engine")


def test_a_count_on_a_key_that_holds_no_number_names_the_key():
    with Server() as store:
        for value in b"text", b"", b"9" * 19:
            store.connect().ask(SET, b"/epoch", value)
            equal(store.connect().ask(ADD, b"/epoch", 1), None)
            equal(store.connect().ask(GET, b"/epoch"), fields(value))
        store.expect_line("'/epoch'")


def test_sizes_up_to_the_limits_of_pytorch_pass():
    keys = [b"%d" % number for number in range(MOST_KEYS)]
    with Server(sanitized=False) as store:
        client = store.connect()
        client.ask(SET, b"k" * 8192, LONGEST)
        client.send(GET, b"k" * 8192)
        client.expect(fields(LONGEST))
        client.send(WAIT, MOST_KEYS, *keys)
        client.send(MULTI_SET, MOST_KEYS, *(part for key in keys for part in (key, key)))
        client.expect(OVER)
        client.send(MULTI_GET, MOST_KEYS, *keys)
        client.expect(fields(*keys))


def test_one_more_is_refused_before_it_is_read():
    for words, start in [
        ("key of 8193 bytes", request(GET, 8193)),
        ("value of 8388609 bytes", request(SET, b"k", 8 * MIB + 1)),
        ("value of 18446744073709551615 bytes", request(COMPARE_SET, b"k", b"", -1)),
        ("131073 keys", request(CHECK, MOST_KEYS + 1)),
    ]:
        with Server() as store:
            client = store.connect()
            client.write(start)
            client.expect_hangup()
            store.expect_line(words, "limit")


def test_a_full_store_refuses_more_and_still_serves():
    with Server(sanitized=False) as store:
        client = store.connect()
        for number in range(127):
            equal(client.ask(SET, b"%d" % number, LONGEST), b"")
        equal(client.ask(QUEUE_PUSH, b"more", LONGEST), None)
        store.expect_line("full, at 1024 MiB", "--store=engine")
        client = store.connect()
        equal(client.ask(SET, b"0", LONGEST), b"")
        equal(client.ask(DELETE_KEY, b"1"), fields(1))
        equal(client.ask(SET, b"more", LONGEST), b"")
        equal(client.ask(NUM_KEYS), fields(127))


def test_when_unfinished_requests_fill_the_store_the_largest_goes():
    pair = fields(b"k", LONGEST)
    with Server(sanitized=False) as store:
        hoarder, good = store.connect(), store.connect()
        hoarder.send(MULTI_SET, MOST_KEYS)
        for _ in range(125):
            hoarder.write(pair)
        assert_serves(good)
        equal(store.said(), [])
        good.write(request(MULTI_SET, 5) + pair * 5)
        hoarder.expect_hangup()
        store.expect_line("unfinished requests", "1024 MiB")
        equal(good.ask(NUM_KEYS), fields(2))


def test_out_of_descriptors_it_says_so_and_recovers():
    with Server() as store:
        limit = store.descriptors() + 2 + FILES_SPARED
        resource.prlimit(store.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
        first, second = store.connect(), store.connect()
        assert_serves(second)
        equal(store.said(), [])
        late = store.connect()
        store.expect_line("out of file descriptors", f"above {limit}")
        until(lambda: store.descriptors() == limit - FILES_SPARED)
        assert_serves(first)
        first.socket.close()
        assert_serves(late)
        store.expect_rest()


def test_out_of_descriptors_a_silent_client_makes_way():
    with Server() as store:
        limit = store.descriptors() + 2 + FILES_SPARED
        resource.prlimit(store.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
        good, silent, late = store.connect(), store.connect(greet=False), store.connect()
        assert_serves(late)
        silent.expect_hangup()
        assert_serves(good)
        store.expected = store.said()


def test_a_restart_leaves_no_key_no_client_and_no_pending_request():
    with Server() as store:
        before = store.descriptors()
        old = store.connect()
        old.ask(SET, b"stale", b"id")
        with store.stopped():
            unaccepted = store.connect()
            unaccepted.send(SET, b"stale too", b"id")
            store.restart()
        equal(int(store.process.stdout.readline()), store.port)
        equal(store.descriptors(), before)
        old.expect_hangup()
        unaccepted.expect_hangup()
        equal(store.connect().ask(NUM_KEYS), fields(0))


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
run_tests(globals())
