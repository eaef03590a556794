"""What the store's tests share: its process, a client that sends raw bytes, and a TAP runner."""

import contextlib
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

PROGRAMS = Path(os.environ["RANKUP_BUILD"]) / "tests/store"
PATIENCE = 60
MIB = 1 << 20

(VALIDATE, SET, COMPARE_SET, GET, ADD, CHECK, WAIT, NUM_KEYS, DELETE_KEY, APPEND) = range(10)
(MULTI_GET, MULTI_SET, CANCEL_WAIT, PING, QUEUE_PUSH, QUEUE_POP, QUEUE_LEN) = range(10, 17)
(LIST_KEYS, BARRIER) = range(17, 19)
GREETING = struct.pack("=BI", VALIDATE, 0x3C85F7CE)
NONCE = b"ping"


def fields(*items):
    """Numbers as 64 bits, and bytes after their length."""
    return b"".join(
        struct.pack("=q", item) if isinstance(item, int) else fields(len(item)) + item
        for item in items
    )


def request(opcode, *items):
    return bytes([opcode]) + fields(*items)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def equal(got, wanted):
    assert got == wanted, f"got {got!r:.300}, wanted {wanted!r:.300}"


class Client:
    def __init__(self, connection, greet=True):
        self.socket = connection
        connection.settimeout(PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if greet:
            self.write(GREETING)

    def write(self, data):
        """A hang-up shows at the next read."""
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(data)

    def send(self, opcode, *items):
        self.write(request(opcode, *items))

    def read(self, count):
        """Gives fewer bytes only if the other end hung up."""
        data = bytearray()
        with contextlib.suppress(ConnectionError):
            while len(data) < count and (piece := self.socket.recv(min(count - len(data), MIB))):
                data += piece
        return bytes(data)

    def expect(self, data):
        equal(self.read(len(data)), data)

    def expect_hangup(self):
        equal(self.read(1), b"")

    def replies(self):
        """All that the server had to say before a ping; None if it has hung up."""
        self.write(bytes([PING]) + NONCE)
        data = b""
        while not data.endswith(NONCE):
            try:
                piece = self.socket.recv(MIB)
            except ConnectionError:
                return None
            if not piece:
                return None
            data += piece
        return data.removesuffix(NONCE)

    def ask(self, opcode, *items):
        self.send(opcode, *items)
        return self.replies()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()


class Server:
    """tests/store/serve, which must end cleanly and have said only what the test expects."""

    def __init__(self, *arguments, prefix=(), sanitized=True):
        program = os.environ["SANITIZED_SERVE"] if sanitized else PROGRAMS / "serve"
        self.log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.expected = []
        self.process = subprocess.Popen(
            [*prefix, program, *(arguments or ["store"])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            bufsize=0,
        )
        self.port = int(self.process.stdout.readline() or 0)
        self.proc = Path(f"/proc/{self.process.pid}")

    def __enter__(self):
        assert self.port, self.said()
        return self

    def __exit__(self, failure, *_):
        try:
            self.process.stdin.close()
            assert self.process.wait(PATIENCE) == 0, self.said()
            assert failure or len(self.said()) == len(self.expected), self.said()
        finally:
            self.process.kill()

    def said(self):
        return os.pread(self.log.fileno(), MIB, 0).decode().splitlines()

    def expect_line(self, *parts):
        self.expected.append(parts)
        until(lambda: len(self.said()) >= len(self.expected))
        line = self.said()[len(self.expected) - 1]
        assert line.startswith("rankup: ") and all(part in line for part in parts), line

    def connect(self, greet=True, host="127.0.0.1"):
        return Client(socket.create_connection((host, self.port), PATIENCE), greet)

    def restart(self):
        self.process.stdin.write(b"\n")

    @contextlib.contextmanager
    def stopped(self):
        self.process.send_signal(signal.SIGSTOP)
        until(lambda: "(stopped)" in (self.proc / "status").read_text())
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def descriptors(self):
        return len(list((self.proc / "fd").iterdir()))

    def status(self, name):
        return int((self.proc / "status").read_text().split(f"\n{name}:")[1].split()[0])

    def expect_rest(self):
        """It comes to sleep, and is then not woken for a while."""

        def rests():
            before = (self.proc / "schedstat").read_text()
            time.sleep(0.25)
            asleep = "(sleeping)" in (self.proc / "status").read_text()
            return asleep and (self.proc / "schedstat").read_text() == before

        until(rests)


def run_tests(namespace, label=""):
    """Runs the functions named test_*, or those whose name holds one of the arguments."""
    failed = False
    tests = [
        (name.removeprefix("test_").replace("_", " "), test)
        for name, test in namespace.items()
        if name.startswith("test_") and any(part in name for part in sys.argv[1:] or [""])
    ]
    print(f"1..{len(tests)}")
    for number, (name, test) in enumerate(tests, 1):
        start = time.monotonic()
        try:
            test()
            took = time.monotonic() - start
            print(f"ok {number} {label}{name} in {took * 1000:.0f}ms", flush=True)
        except Exception:
            failed = True
            print(f"not ok {number} {label}{name}")
            print("# " + traceback.format_exc().rstrip().replace("\n", "\n# "), flush=True)
    sys.exit(failed)
