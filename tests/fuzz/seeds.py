"""seeds.py FOLDER: writes well-formed inputs for each fuzz target to start from."""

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


for target, seeds in {"store": store_seeds()}.items():
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)
