"""Prints RANKUP_NCCL_ID, its root's address, and whether that root is alive.

A live root drops a connection that has the wrong magic, and carries on. A listener that is left
over from a dead thread accepts, and never answers.
"""

import os
import socket

text = os.environ["RANKUP_NCCL_ID"]
handle = bytes.fromhex(text)
# An id is a 64-bit magic and a sockaddr_in.
address = (socket.inet_ntoa(handle[12:16]), int.from_bytes(handle[10:12], "big"))
with socket.create_connection(address, timeout=20) as root:
    root.sendall(bytes(12))
    try:
        state = "alive" if root.recv(1) == b"" else "odd"
    except ConnectionResetError:
        state = "alive"
os.write(1, f"{text} {address[0]} {state}\n".encode())
