"""Fills the keeper's board, and prints its refusal of a large value, and how much it took."""

import json
import os
import socket

address, port, secret = os.environ["RANKUP_KEEPER"].split()
stream = socket.create_connection((address, int(port)), timeout=60).makefile("rwb")


def ask(**request):
    body = json.dumps(request).encode()
    stream.write(len(body).to_bytes(4, "big") + body)
    stream.flush()
    return json.loads(stream.read(int.from_bytes(stream.read(4), "big")))


ask(secret=secret[: len(secret) // 2], role="board")
print(ask(put="large", value="x" * (2**20 + 1))["error"])
taken = 0
for size in (2**20, 2**12, 1):
    while "done" in ask(put=str(taken), value="x" * size):
        taken += size
print(taken >> 20, "MiB")
