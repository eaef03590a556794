"""The CPU time that rankup's store and PyTorch's own spend on the start of a large job.

Each client connects, greets and counts itself, then waits for and gets four keys in turn, and
leaves. Both servers are started afresh for each round. Run it with `./dev bench-store`.
"""

import argparse
import contextlib
import os
import resource
import socket
import statistics
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

VALIDATE, SET, GET, ADD, WAIT, PING = (bytes([opcode]) for opcode in (0, 1, 3, 4, 6, 13))
PATIENCE = 120
NCCL_ID = os.urandom(128)

# Each prints a port, and serves a new, empty store there until stdin ends.
SERVERS = {
    "rankup": [
        *("rankup", "-q", "-n", "1", "--store=rankup", "--nccl=off", "--visible-gpus=none"),
        # The TIME_WAITs of earlier rounds fill the range that free ports are picked from.
        *("--port=29500", "sh", "-c", "echo $MASTER_PORT; exec cat"),
    ],
    "PyTorch": [
        sys.executable,
        "-c",
        "import sys, torch.distributed as dist\n"
        "store = dist.TCPStore('127.0.0.1', 0, None, True, wait_for_workers=False)\n"
        "print(store.port, flush=True)\n"
        "sys.stdin.read()",
    ],
}


def number(value: int) -> bytes:
    return struct.pack("=q", value)


def string(value: bytes) -> bytes:
    return number(len(value)) + value


def expect(client: socket.socket, wanted: bytes) -> None:
    if (got := client.recv(len(wanted), socket.MSG_WAITALL)) != wanted:
        sys.exit(f"the server answered {got!r}, not {wanted!r}")


def connect(port: int) -> socket.socket:
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", PATIENCE, 0))
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.connect(("127.0.0.1", port))
    client.sendall(VALIDATE + struct.pack("=I", 0x3C85F7CE))
    client.sendall(PING + b"ping")
    expect(client, b"ping")
    return client


def start_job(port: int, size: int) -> None:
    clients = []
    for rank in range(size):
        clients.append(connect(port))
        clients[-1].sendall(ADD + string(b"init/") + number(1))
        expect(clients[-1], number(rank + 1))
    for group in range(4):
        key = string(b"/default_pg/%d//cuda//0" % group)
        for client in clients:
            client.sendall(WAIT + number(1) + key)
        clients[-1].sendall(SET + key + string(NCCL_ID))
        for client in clients:
            expect(client, b"\0")
            client.sendall(GET + key)
        for client in clients:
            expect(client, string(NCCL_ID))
    for client in clients:
        client.close()


def find_listener(port: int) -> Path:
    """The /proc folder of the process that accepts on the port."""
    with connect(port) as client:
        ends = ["sport", f":{port}", "dport", f":{client.getsockname()[1]}"]
        line = subprocess.check_output(["ss", "-Htnp", *ends], text=True)
    return Path("/proc", line.split("pid=")[1].split(",")[0])


def settled_cpu_seconds(process: Path) -> float:
    """Of all its threads, in user and kernel mode, once it has nothing left to do."""
    last, deadline = -1, time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        now = sum(int(path.read_text().split()[0]) for path in process.glob("task/*/schedstat"))
        if now == last:
            return now / 1e9
        last = now
        time.sleep(0.2)
    sys.exit("the server never comes to rest")


@contextlib.contextmanager
def serving(command: list[str]) -> Iterator[int]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout
        yield int(server.stdout.readline())


def measure(command: list[str], size: int) -> float:
    with serving(command) as port:
        process = find_listener(port)
        before = settled_cpu_seconds(process)
        start_job(port, size)
        return settled_cpu_seconds(process) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, nargs="+", default=[1000, 10000])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if min(arguments.rounds, *arguments.clients) < 1:
        parser.error("the numbers start at 1")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most_files < max(arguments.clients) + 100:
        parser.error(f"the hard limit on open files, {most_files}, is too low for so many clients")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    print(f"CPU time of the server: the median (and range) of {arguments.rounds} rounds")
    for size in arguments.clients:
        times: dict[str, list[float]] = {name: [] for name in SERVERS}
        for _ in range(arguments.rounds):
            for name, command in SERVERS.items():
                times[name].append(1000 * measure(command, size))
        medians = {name: statistics.median(times[name]) for name in SERVERS}
        for name, median in medians.items():
            print(
                f"{size:6} clients  {name:8} {median:6.0f} ms"
                f" ({min(times[name]):.0f}-{max(times[name]):.0f})"
                f" {1000 * median / size:5.0f} us a client"
            )
        print(f"{size:6} clients  ratio    {medians['rankup'] / medians['PyTorch']:6.2f}")


if __name__ == "__main__":
    main()
