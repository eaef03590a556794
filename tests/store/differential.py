"""Seeded random operations get the same answers from rankup's store and from PyTorch's own."""

import contextlib
import os
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import harness as wire
from harness import Client, Server, equal, run_tests

# PyTorch would log each time-out.
os.environ["TORCH_CPP_LOG_LEVEL"] = "FATAL"
import torch
from torch.distributed import TCPStore

SEEDS = range(int(os.environ.get("STORE_SEEDS", "4")))
LONG, SHORT = timedelta(seconds=wire.PATIENCE), timedelta(milliseconds=2)
KEYS = ["", "a", "b", "a/b", "ü\0", "k" * 8191]
QUEUES = ["q", "r"]
NUMBERS = [0, 1, -1, 7, 2**31, 2**63 - 1, -(2**63)]
VALUES = [b"", b"0", b"41", b" +5 apples", b"-", b"9" * 30, b"\0\xff", b"v" * 600, b"w" * 70000]


class World:
    """Three real clients of one server. An operation draws all its choices from chance."""

    def __init__(self, port, seed):
        self.port, self.chance = port, random.Random(seed)
        self.clients = [self.connect(world_size=3) for _ in range(3)]
        self.names = (f"fresh{number}" for number in range(10**9))

    def connect(self, world_size=None):
        return TCPStore("127.0.0.1", self.port, world_size, False, LONG)

    def step(self, operation):
        turn = self.chance.randrange(len(self.clients))
        try:
            answer = getattr(self, operation)(self.clients[turn])
        except RuntimeError as error:
            answer = "timeout" if "timeout" in str(error).lower() else type(error).__name__
        self.clients[turn].set_timeout(LONG)
        try:
            # A round trip, so that the next client's request comes after this one.
            return answer, self.clients[turn].num_keys()
        except RuntimeError:
            self.clients[turn] = self.connect()
            return answer, "hung up"

    def key(self):
        return self.chance.choice(KEYS)

    def keys(self):
        return self.chance.choices(KEYS, k=self.chance.randint(1, 3))

    def value(self):
        return self.chance.choice(VALUES)

    @staticmethod
    def patient(store, keys):
        """Only a wait that cannot end is given little time, so that load changes no answer."""
        store.set_timeout(LONG if store.check(keys) else SHORT)
        return store

    def set(self, store):
        return store.set(self.key(), self.value())

    def append(self, store):
        return store.append(self.key(), self.value())

    def add(self, store):
        return store.add(self.key(), self.chance.choice(NUMBERS))

    def compare_set(self, store):
        key = self.key()
        present = self.chance.random() < 0.5 and store.check([key])
        expected = self.patient(store, [key]).get(key) if present else self.value()
        return store.compare_set(key, expected, self.value())

    def delete_key(self, store):
        return store.delete_key(self.key())

    def check(self, store):
        return store.check(self.keys() + QUEUES[: self.chance.randrange(2)])

    def get(self, store):
        key = self.key()
        return self.patient(store, [key]).get(key)

    def wait(self, store):
        keys = self.keys()
        return self.patient(store, keys).wait(keys)

    def multi_get(self, store):
        keys = self.keys()
        return self.patient(store, keys).multi_get(keys)

    def multi_set(self, store):
        keys = self.keys()
        return store.multi_set(keys, [self.value() for _ in keys])

    def queue_push(self, store):
        return store.queue_push(self.chance.choice([*QUEUES, "a"]), self.value())

    def queue_pop(self, store):
        queue = self.chance.choice([*QUEUES, "a"])
        return self.patient(store, [queue]).queue_pop(queue, self.chance.random() < 0.5)

    def queue_len(self, store):
        return store.queue_len(self.chance.choice([*QUEUES, "a"]))

    def list_keys(self, store):
        return sorted(store.list_keys())

    def clone(self, store):
        self.clients[self.chance.randrange(len(self.clients))] = store.clone()

    def barrier(self, store):
        """All but the last to come give up, and are still counted."""
        key, size = self.chance.choice(["x", "y"]), self.chance.randint(1, 6)
        arrived = store.add(key, 0)
        if arrived > 4:
            return store.delete_key(key)
        return store.barrier(key, size, LONG if arrived + 1 >= size else SHORT)

    def barrier_of_all(self, _):
        key = next(self.names)
        with ThreadPoolExecutor(len(self.clients)) as pool:
            list(pool.map(lambda store: store.barrier(key, len(self.clients), LONG), self.clients))
        return self.clients[0].add(key, 0)

    def wake(self, store):
        """The answer is the same whether or not the reader is first; mostly it is."""
        key, value, reader = next(self.names), self.value(), self.connect()
        ways = [
            (reader.get, lambda: store.set(key, value)),
            (reader.get, lambda: store.append(key, value)),
            (reader.get, lambda: store.add(key, 5)),
            (reader.get, lambda: store.compare_set(key, "", value)),
            (reader.get, lambda: store.multi_set([key], [value])),
        ]
        if hasattr(store, "queue_pop"):
            ways.append((reader.queue_pop, lambda: store.queue_push(key, value)))
        read, write = self.chance.choice(ways)
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(read, key)
            time.sleep(0.002)
            return write(), reading.result()


METHODS = """set append add compare_set delete_key check get wait multi_get multi_set queue_push
    queue_pop queue_len list_keys clone barrier""".split()  # noqa: SIM905
OPERATIONS = [name for name in METHODS if hasattr(TCPStore, name)]
OPERATIONS += ["wake", "delete_key", "delete_key"] + ["barrier_of_all"] * ("barrier" in OPERATIONS)


@contextlib.contextmanager
def both_servers():
    # The libuv server, PyTorch's only one by now. The other wakes nobody for a compare_set.
    theirs = TCPStore("127.0.0.1", 0, None, True, LONG, wait_for_workers=False, use_libuv=True)
    with Server() as ours:
        yield ours.port, theirs.port
        ours.expected = [line for line in ours.said() if "holds no 64-bit number" in line]


def test_every_method_of_the_client_is_compared():
    methods = {name for name in dir(TCPStore) if name[0] != "_"} - {"num_keys", "set_timeout"}
    local = {"host", "port", "timeout", "libuvBackend", "has_extended_api"}
    equal(methods - local - {"collect_client_counters"} - set(METHODS), set())


def test_the_real_client_gets_the_same_answers():
    seen = set()
    for seed in SEEDS:
        with both_servers() as ports:
            worlds = [World(port, seed) for port in ports]
            for step, operation in enumerate(random.Random(seed).choices(OPERATIONS, k=400)):
                ours, theirs = (world.step(operation) for world in worlds)
                equal((seed, step, operation, ours), (seed, step, operation, theirs))
                seen |= {(operation, ours[0] == "timeout"), ours[1]}
            del worlds
    wanted = {(operation, False) for operation in OPERATIONS} | {"hung up"}
    wanted |= {(name, True) for name in OPERATIONS if name in ("get", "wait", "barrier")}
    equal(wanted - seen, set())


def draw_request(chance):
    """Leaves out the differences that docs/store.md lists."""
    key, other, queue = chance.choice([b"a", b"b", b"c"]), chance.choice([b"a", b"d"]), b"q"
    return chance.choice(
        [
            (wire.SET, key, b"1"),
            (wire.ADD, key, 1),
            (wire.APPEND, other, b"0"),
            (wire.COMPARE_SET, key, b"", b"2"),
            (wire.MULTI_SET, 2, key, b"0", other, b"0"),
            *[(wire.DELETE_KEY, key), (wire.DELETE_KEY, other)] * 3,
            (wire.GET, key),
            (wire.CHECK, 2, key, queue),
            (wire.WAIT, 1, key),
            (wire.WAIT, 2, key, other),
            (wire.WAIT, 0),
            (wire.WAIT, 1, queue),
            (wire.BARRIER, key, 3),
            (wire.QUEUE_PUSH, queue, key),
            *[(wire.QUEUE_POP, queue)] * 2,
        ]
    )


def compare_waiters(seed, ports):
    """Raw clients, which unlike PyTorch's can tell when the server has parked them."""
    chance, parked, woken = random.Random(seed), set(), 0
    crowds = [[Client(socket.create_connection(("127.0.0.1", p))) for _ in range(5)] for p in ports]
    for step in range(400):
        turn = chance.randrange(5)
        if turn in parked and chance.random() < 0.8:
            continue
        request = (wire.CANCEL_WAIT,) if turn in parked else draw_request(chance)
        parked.discard(turn)
        ours, theirs = (
            (crowd[turn].ask(*request), {one: crowd[one].replies() for one in parked})
            for crowd in crowds
        )
        equal((seed, step, request, ours), (seed, step, request, theirs))
        for one in [one for one in parked if ours[1][one]]:
            woken += 1
            parked.remove(one)
            equal(*(crowd[one].ask(wire.CANCEL_WAIT) for crowd in crowds))
        if request[0] in (wire.WAIT, wire.BARRIER) and not ours[0]:
            parked.add(turn)
    return woken


if hasattr(TCPStore, "barrier"):

    def test_the_same_waiters_are_woken_at_the_same_moments():
        for seed in SEEDS:
            with both_servers() as ports:
                assert compare_waiters(seed, ports) > 10


run_tests(globals(), f"PyTorch {torch.__version__}: ")
