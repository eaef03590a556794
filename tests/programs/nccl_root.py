"""Prints RANKUP_NCCL_ID, its root's address, and whether that root is alive.

A live root drops a connection that has the wrong magic, and carries on. A listener that is left
over from a dead thread accepts, and never answers.
"""

import os
import socket
import sys

text = os.environ["RANKUP_NCCL_ID"]
handle = bytes.fromhex(text)
# An id is a 64-bit magic and a sockaddr_in or sockaddr_in6.
family = int.from_bytes(handle[8:10], sys.byteorder)
number = handle[16:32] if family == socket.AF_INET6 else handle[12:16]
address = (socket.inet_ntop(family, number), int.from_bytes(handle[10:12], "big"))
with socket.create_connection(address, timeout=20) as root:
    root.sendall(bytes(12))
    try:
        state = "alive" if root.recv(1) == b"" else "odd"
    except ConnectionResetError:
        state = "alive"
os.write(1, f"{text} {address[0]} {state}\n".encode())
