"""Clients of the keeper's key-value store that are hard to serve. The argument names a function."""

import json
import os
import socket
import sys

address, port, secret = os.environ["RANKUP_KEEPER"].split()


class Client:
    def __init__(self):
        self.socket = socket.create_connection((address, int(port)), timeout=60)
        self.stream = self.socket.makefile("rwb")
        self.ask(secret=secret[: len(secret) // 2], role="board")

    def send(self, **request):
        body = json.dumps(request).encode()
        self.stream.write(len(body).to_bytes(4, "big") + body)
        self.stream.flush()

    def read(self):
        return json.loads(self.stream.read(int.from_bytes(self.stream.read(4), "big")))

    def ask(self, **request):
        self.send(**request)
        return self.read()


def fill():
    """Prints the refusal of a large value, and how much the store took."""
    client = Client()
    print(client.ask(put="large", value="x" * (2**20 + 1))["error"])
    taken = 0
    for size in (2**20, 2**12, 1):
        while "done" in client.ask(put=str(taken), value="x" * size):
            taken += size
    print(taken >> 20, "MiB")


def crowd():
    """Prints why one client too many is refused, and how many were served."""
    clients = [Client()]
    while "count" in (answer := clients[-1].ask(count="clients")):
        clients.append(Client())
    print(answer["error"])
    print(clients[0].ask(count="clients")["count"])


def slow():
    """One client leaves more answers unread than the keeper would queue; another is served."""
    reader, other = Client(), Client()
    value, times = "x" * 2**20, 80
    other.ask(put="large", value=value)
    for _ in range(times):
        reader.send(get="large")
    for count in range(2 * times):
        assert other.ask(count="turns") == {"count": count}
    print(sum(reader.read() == {"value": value} for _ in range(times)), "answers")


globals()[sys.argv[1]]()
