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


def exit_of(rank, blame):
    end = {"blame": blame, "code": 1, "signal": 0, "memory": 1, "age": 1, "tail": "a\nb"}
    return "w0", {"rank": rank, "exited": end | {"what": "failed", "unstarted": False}}


def keeper_seeds():
    secret = "0123456789abcdef" * 2
    yield script(("g0", {"secret": secret, "role": "roll", "number": 0}), ("g1", {"secret": ""}))
    yield b"G0\0\0\0\2{}\nR0\0\0\nB1\0\0\0\2[]\nr0\nw1"
    yield script(("b0", {"get": "k"}), ("b1", {"put": "k", "value": "v"}), ("b0", {"count": "k"}))
    yield b"Traceback (most recent call last):\n\x1b[1m10%\r\xc3\xbc Broken pipe\r\n"

    def findings_of(rank):
        origin = {"host": f"n{rank}", "rank": rank}
        kinds = {json.dumps({"A": f"A={rank}", str(rank): "1"}): origin | {"count": 1}}
        yield {"fault": origin | {"status": 125, "text": "no", "ranks": 1}}
        yield {"warnings": {"hot": origin | {"hosts": 1}}}
        yield {"settings": {"options": kinds}}
        yield {"settings": {"GPU drivers": kinds}}
        yield {"rows": [origin | {"node_rank": rank}]}

    started = [("w0", {"rank": rank, "started": 9}) for rank in range(3)]
    cleared = [("w1", {"rank": rank, "clear": False}) for rank in range(3)]
    for first, second in zip(findings_of(0), findings_of(1), strict=True):
        yield script(report(0, **first), ("r0", {"type": "ask"}), report(1, **second), *started)
    for blame in range(7):
        attempt = [*started, exit_of(0, blame), exit_of(1, 4), exit_of(2, 6), *cleared]
        yield script(*attempt, *attempt)
    for news in {"outside": 10}, {"outside": 15}, {"lost": True}, {"warning": "hot"}:
        yield script(*started, ("w1", {"rank": 1} | news), ("w9", {}), ("w9", {}), *cleared)
    pulses = [
        ("w0", {"rank": rank, "pulse": serial, "silent": 99000, "stack": stack} | condition)
        for serial, condition in [(1, {}), (2, {"condition": "is stopped"})]
        for rank, stack in enumerate("aab")
    ]
    yield script(*started, ("w9", {}), *pulses, *cleared)


for target, seeds in {"store": store_seeds(), "keeper": keeper_seeds()}.items():
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)
