"""seeds.py FOLDER: writes well-formed inputs for each fuzz target to start from."""

import json
import struct
import sys
from pathlib import Path


def fields(*items):
    return b"".join(
        struct.pack("=q", item) if isinstance(item, int) else fields(len(item)) + item
        for item in items
    )


def sent_by(client, opcode, *items):
    data = bytes([opcode]) + fields(*items)
    pieces = [data[start : start + 255] for start in range(0, len(data), 255)]
    return b"".join(bytes([client, len(piece)]) + piece for piece in pieces)


def store_seeds():
    deaf = 16
    requests = [
        *[(opcode,) for opcode in (7, 12, 17)],
        *[(opcode, b"a") for opcode in (3, 8, 15, 16)],
        *[(opcode, b"a", value) for opcode in (1, 9, 14) for value in (b"1", b"v" * 900)],
        *[(opcode, b"a", 2) for opcode in (4, 18)],
        *[(opcode, 2, b"a", b"b") for opcode in (5, 6, 10)],
        (2, b"a", b"", b"1"),
        (11, 2, b"a", b"1", b"b", b"2"),
    ]
    yield b"\x0c\x00\x00\x0a" + struct.pack("=BIBI", 0, 0x3C85F7CE, 13, 1)
    for first in requests:
        for second in requests:
            yield sent_by(0, *first) + sent_by(1 + deaf, *second) + sent_by(2, *first)


def script(*lines):
    return "\n".join(to + json.dumps(message) for to, message in lines).encode()


def report(node, **diagnostics):
    fields = {"report.node": node, "report.route": 0, "diagnostics": diagnostics}
    return f"r{node}", {"type": "report"} | fields


def keeper_seeds():
    secret = "0123456789abcdef" * 2
    yield script(("g0", {"secret": secret, "role": "roll", "number": 0}), ("g1", {"secret": ""}))
    yield b"G0\0\0\0\2{}\nR0\0\0\nB1\0\0\0\2[]\nr0"
    yield script(("b0", {"get": "k"}), ("b1", {"put": "k", "value": "v"}), ("b0", {"count": "k"}))
    yield b"Traceback (most recent call last):\n\x1b[1m10%\r\xc3\xbc Broken pipe\r\n"
    yield b"Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, x)\n"

    def diagnostics_of(rank):
        origin = {"host": f"n{rank}", "rank": rank}
        kinds = {json.dumps({"A": f"A={rank}", str(rank): "1"}): origin | {"count": 1}}
        yield {"fault": origin | {"status": 125, "text": "no", "ranks": 1}}
        yield {"warnings": {"hot": origin | {"hosts": 1}}}
        yield {"settings": {"options": kinds}}
        yield {"settings": {"GPU drivers": kinds}}
        yield {"rows": [origin | {"node_rank": rank}]}

    for first, second in zip(diagnostics_of(0), diagnostics_of(1), strict=True):
        yield script(report(0, **first), ("r0", {"type": "ask"}), report(1, **second))


def message(kind, rank=0, attempt=0, member="", **body):
    body = {member + name.replace("__", "."): value for name, value in body.items()}
    return {"type": kind, "rank": rank, "attempt": attempt, "body": body}


def watchers_seeds():
    """A line's two digits are its watcher, and the length of the pause that comes first."""
    ranks = range(3)
    symptom = {"waited": True, "detail": "all_reduce 7", "words__of_stderr": "a\nb"}
    symptom |= {"words__of_stdout": "c", "words__stderr_age": 6000, "words__log_folder": "logs/0"}

    def from_all(kind, pause=0, attempt=0, **body):
        return [(f"{rank}{pause}", message(kind, attempt=attempt, **body)) for rank in ranks]

    def exited(rank, blame, attempt=0):
        end = {"blame": blame, "code": 1, "signal": 0, "memory": 1, "age": 1, "what": "failed"}
        flags = {"has_words": True, "late": False, "of_command": False, "aborted": False}
        return f"{rank}0", message("exited", 0, attempt, "exit.", **end, **flags, **symptom)

    def snapshot(waited):
        operation = {"group": "gloo:0", "label": "", "members": "0 2 1", "name": "barrier"}
        pending = [operation | {"number": 2, "peer": -1, "shape": ""}] * bool(waited)
        numbers = {"waited": waited, "still": 1, "operations": 1, "idle": 1, "looks": 9, "share": 5}
        return numbers | {"entered": {"gloo:0": 1 + len(pending)}, "pending": pending}

    def answers(pause, **odd):
        usual = {"serial": True, "silent": 99000, "timed_out": False, "raised": 0, "stack": "a"}
        usual |= symptom | {"waited": False, "snapshot.probe": 1, "snapshot": snapshot(0)}
        bodies = {f"0{pause}": usual, "10": usual | odd, "20": usual}
        return [
            (to, message("liveness", member="liveness.", **body)) for to, body in bodies.items()
        ]

    def attempt(number, blame):
        ends = [exited(rank, kind, number) for rank, kind in enumerate((blame, 7, 9))]
        return from_all("started", 0, number, pid=9) + ends + from_all("cleared", 2, number)

    hellos = [(f"{rank}0", message("hello", rank, folder="61")) for rank in ranks]
    started, cleared = from_all("started", pid=9), from_all("cleared", 1, stuck=False)
    for blame in range(10):
        yield script(*hellos, *attempt(0, blame), *attempt(1, blame), *from_all("leaving"))
    oddities = {"condition": "is stopped"}, {"raised": 5}, {"stack": "b"}, {"waited": True}
    for odd in *oddities, {"snapshot": snapshot(99000)}:
        yield script(*hellos, *started, *answers(4), *answers(0, **odd), *cleared)
        yield script(*hellos, *started, exited(0, 5), *answers(2), *answers(3, **odd), *cleared)
    signals = [message("signalled", signal=number) for number in (10, 15)]
    for news in (
        *signals,
        message("warning", text="hot"),
        message("slow_to_die"),
        message("stalled"),
    ):
        yield script(*hellos, *started, exited(0, 1), ("10", news), *cleared)
        yield script(*hellos, *started, ("10", news), exited(0, 1), ("15", news), *cleared)
    yield script(*hellos, *started) + b"\n10\n" + script(*cleared)


targets = {"store": store_seeds(), "keeper": keeper_seeds(), "watchers": watchers_seeds()}
for target, seeds in targets.items():
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)
