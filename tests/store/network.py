"""Who is admitted, and the forwarder. Runs as root on the login host of the throw-away cluster."""

import contextlib
import ctypes
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import (
    GET,
    MIB,
    NUM_KEYS,
    PATIENCE,
    PROGRAMS,
    SET,
    Client,
    Server,
    equal,
    fields,
    run_tests,
    until,
)

LOGIN, LOGIN6, PORT, STRANGER = "10.77.0.254", "fd77::254", 29500, 12345
NO_DIAG = [PROGRAMS / "no_diag"]
ON_N1 = ["nsenter", "--net=/run/netns/n1"]
LIBC = ctypes.CDLL(None)


def ip(line):
    subprocess.run(["ip", *line.split()], check=True)


def enter(path):
    with open(path) as namespace:
        equal(LIBC.setns(namespace.fileno(), 0), 0)


def new_socket(host, node=None, user=0):
    """A socket keeps the network and the user that it was made with."""
    enter(f"/run/netns/{node}" if node else "/proc/1/ns/net")
    os.seteuid(user)
    try:
        return socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    finally:
        os.seteuid(0)
        enter("/proc/1/ns/net")


def connect(server, host, node=None, user=0, source=None, greet=True):
    connection = new_socket(host, node, user)
    connection.settimeout(PATIENCE)
    if source:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        connection.bind(source)
    connection.connect((host, server.port))
    return Client(connection, greet)


def is_admitted(*arguments, **options):
    return connect(*arguments, **options).ask(SET, b"key", b"value") is not None


def forwarder(master=LOGIN, port=PORT, **options):
    return Server("forward", str(port), master, prefix=ON_N1, **options)


def listen(host=LOGIN):
    listener = socket.create_server((host, PORT), family=new_socket(host).family)
    listener.settimeout(PATIENCE)
    return listener


def accept(listener):
    return Client(listener.accept()[0], greet=False)


def test_only_allowed_addresses_are_admitted():
    with Server("store", "10.77.0.1", "10.77.1.1", "fd77:0::1") as store:
        for host in LOGIN, "10.77.1.254", LOGIN6:
            assert not is_admitted(store, host, "n2")
        store.expect_line("refused 10.77.0.2,", "--store=engine")
        equal(store.connect().ask(NUM_KEYS), fields(0))
        for host in LOGIN, "10.77.1.254", LOGIN6:
            assert is_admitted(store, host, "n1")


def test_a_job_may_have_50000_addresses():
    others = [f"10.1.{number >> 8}.{number & 255}" for number in range(50000)]
    with Server("store", *others, "10.77.0.1", *others[:9]) as store:
        assert is_admitted(store, LOGIN, "n1")


def test_on_its_own_node_only_its_user_is_admitted_even_from_an_allowed_address():
    hosts = "127.0.0.1", "127.0.1.1", "::1", "::ffff:127.0.0.1", LOGIN, LOGIN6, f"::ffff:{LOGIN}"
    for prefix in [], NO_DIAG:
        with Server("store", LOGIN, LOGIN6, "127.0.0.1", "::1", prefix=prefix) as store:
            for host in hosts:
                assert not is_admitted(store, host, user=STRANGER), host
            assert not is_admitted(store, LOGIN, user=STRANGER, source=("127.0.0.9", 0))
            store.expect_line(f"user {STRANGER} on this node", "only user 0")
            equal(store.connect().ask(NUM_KEYS), fields(0))
            for host in hosts:
                assert is_admitted(store, host), host
            assert is_admitted(store, LOGIN, source=("10.77.1.254", 0))


def test_the_store_of_an_ordinary_user_admits_that_user_and_not_root():
    # The capability lets it start from a build folder that only root can read.
    as_user = ["setpriv", f"--reuid={STRANGER}"]
    as_user += ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    for prefix in [], NO_DIAG:
        with Server(prefix=as_user + prefix) as store:
            assert is_admitted(store, "127.0.0.1", user=STRANGER)
            assert not is_admitted(store, "127.0.0.1")
            store.expect_line("user 0 on this node")


def await_fin_wait_2(port):
    """From then on the kernel has forgotten the owner, and gives 0."""
    command = ["ss", "-Htn", "state", "fin-wait-2", "sport", f":{port}"]
    until(lambda: subprocess.check_output(command))


def test_a_closed_socket_does_not_pass_for_one_of_root():
    for prefix in [], NO_DIAG:
        for leave in Client.reset, lambda client: client.socket.close():
            with Server("store", LOGIN, prefix=prefix) as store, contextlib.ExitStack() as stack:
                with store.stopped():
                    client = connect(store, LOGIN, user=STRANGER, source=(LOGIN, 0))
                    client.send(SET, b"key", b"value")
                    address = client.socket.getsockname()
                    leave(client)
                    if leave is Client.reset:
                        # Asked for a connection that is gone, the kernel describes this one.
                        stack.enter_context(socket.create_server(address))
                    else:
                        await_fin_wait_2(address[1])
                store.expect_line("refused a connection", "closed before")
                equal(store.connect().ask(NUM_KEYS), fields(0))


def test_where_no_owner_can_be_found_the_own_node_is_refused():
    script = 'mount -t tmpfs tmpfs /proc/$$/net && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", script, "-", *NO_DIAG]
    with Server("store", "10.77.0.1", prefix=prefix) as store:
        assert not is_admitted(store, "127.0.0.1")
        store.expect_line("/proc/net does not tell", "--store=engine")
        assert is_admitted(store, LOGIN, "n1")


def test_the_forwarder_serves_its_own_user_on_both_loopbacks():
    for master in LOGIN, LOGIN6:
        with Server("store", "10.77.0.1", "fd77::1") as store, forwarder(master, store.port) as f:
            assert not is_admitted(f, "127.0.0.1", "n1", STRANGER)
            assert not is_admitted(f, "::1", "n1", STRANGER)
            f.expect_line("--loopback refused", f"user {STRANGER}")
            equal(store.connect().ask(NUM_KEYS), fields(0))
            assert is_admitted(f, "127.0.0.1", "n1")
            equal(connect(f, "::1", "n1").ask(GET, b"key"), fields(b"value"))
            equal(new_socket(LOGIN, "n2").connect_ex(("10.77.0.1", f.port)), 111)


def test_the_forwarder_holds_clients_until_the_master_listens_and_then_rests():
    with forwarder() as f:
        f.expect_rest()
        before = f.descriptors()
        clients = [connect(f, "127.0.0.1", "n1", greet=False) for _ in range(20)]
        for number, client in enumerate(clients):
            client.write(b"%02d" % number)
        until(lambda: f.descriptors() == before + len(clients))
        clients.pop().socket.close()
        with listen() as listener:
            ends = {end.read(2): end for end in [accept(listener) for _ in range(20)]}
        ends.pop(b"19").expect_hangup()
        for number, client in enumerate(clients):
            ends[b"%02d" % number].write(b"for %d" % number)
            client.expect(b"for %d" % number)
        f.expect_rest()
        ends.clear()
        for client in clients:
            client.expect_hangup()
            client.socket.close()
        until(lambda: f.descriptors() == before)


def test_the_forwarder_passes_half_closes_and_resets_both_ways():
    with forwarder() as f, listen() as listener:
        before = f.descriptors()
        for order in 1, -1:
            first, second = (connect(f, "::1", "n1", greet=False), accept(listener))[::order]
            first.write(b"question")
            first.socket.shutdown(socket.SHUT_WR)
            equal(second.read(99), b"question")
            f.expect_rest()
            second.write(b"answer")
            second.socket.close()
            equal(first.read(99), b"answer")
            first, second = (connect(f, "::1", "n1", greet=False), accept(listener))[::order]
            # A reset that comes before the forwarder has seen its dial succeed makes it dial again.
            first.write(b"!")
            equal(second.read(1), b"!")
            first.reset()
            second.expect_hangup()
            until(lambda: f.descriptors() == before)


def test_the_forwarder_buffers_little_for_a_deaf_end_and_loses_nothing():
    up, down = os.urandom(32 * MIB), os.urandom(32 * MIB)
    # Newer kernels let a socket's buffer grow until it holds all of that.
    for host in ON_N1, []:
        subprocess.run([*host, "sysctl", "-q", "net.ipv4.tcp_rmem=4096 131072 4194304"], check=True)
    with forwarder(sanitized=False) as f, listen() as listener, ThreadPoolExecutor(2) as pool:
        before = f.status("VmRSS")
        client, master = connect(f, "127.0.0.1", "n1", greet=False), accept(listener)
        writers = pool.submit(client.write, up), pool.submit(master.write, down)
        f.expect_rest()
        assert not any(writer.done() for writer in writers)
        assert f.status("VmRSS") - before < 4096
        other = connect(f, "127.0.0.1", "n1", greet=False)
        other.write(b"other")
        accept(listener).expect(b"other")
        master.expect(up)
        client.expect(down)


def test_a_busy_port_fails_the_forwarder_with_advice():
    with new_socket("127.0.0.1", "n1") as squatter:
        squatter.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        squatter.bind(("127.0.0.1", PORT))
        squatter.listen()
        failed = forwarder()
        equal(failed.process.wait(PATIENCE), 1)
        assert f"port {PORT}" in failed.said()[0] and "--port" in failed.said()[0], failed.said()


def test_the_forwarder_leaves_the_port_to_a_master_on_its_own_host():
    with Server("forward", str(PORT), LOGIN), listen("0.0.0.0"):
        pass


def test_the_forwarder_works_without_ipv6():
    script = 'ip link set lo up && echo 1 >/proc/sys/net/ipv6/conf/lo/disable_ipv6 && exec "$@"'
    prefix = ["unshare", "--net", "sh", "-c", script, "-"]
    with Server("forward", str(PORT), LOGIN, prefix=prefix) as f:
        assert f"0100007F:{PORT:04X}" in (f.proc / "net/tcp").read_text()


assert os.environ.get("SLURM_CONF") == "/run/cluster/slurm.conf", "run it with ./dev test store"
ip(f"address add {LOGIN6}/64 dev eth0 nodad")
ip("-n n1 address add fd77::1/64 dev eth0 nodad")
ip("-n n2 address add fd77::2/64 dev eth0 nodad")
run_tests(globals())
