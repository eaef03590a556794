"""Runs a script in a fork of a process that has already imported PyTorch, which saves seconds.

`preloaded.py --serve SOCKET` is that process, and needs root. `preloaded.py SOCKET SCRIPT ARG...`
stands in for `python SCRIPT ARG...`: the fork gets its files, variables and node, and it shares
the fork's fate.
"""

import contextlib
import json
import os
import signal
import socket
import sys


def stand_in(path, argv):
    node = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("net", "uts")]
    line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    line.connect(path)
    socket.send_fds(line, [json.dumps([argv, dict(os.environ)]).encode()], [0, 1, 2, *node])
    fork = int(line.recv(32))

    def pass_on(number, _):
        with contextlib.suppress(ProcessLookupError):
            os.kill(fork, number)

    signal.signal(signal.SIGTERM, pass_on)
    signal.signal(signal.SIGCONT, pass_on)
    while os.WIFSTOPPED(status := int(line.recv(32))):
        os.kill(os.getpid(), signal.SIGSTOP)
    if os.WIFSIGNALED(status):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))


def report_on(line, fork):
    line.send(b"%d" % fork)
    while True:
        status = os.waitpid(fork, os.WUNTRACED)[1]
        line.send(b"%d" % status)
        if not os.WIFSTOPPED(status):
            os._exit(0)


def serve(path):
    """Returns in each fork, with the script's arguments."""
    import ctypes

    import torch.distributed  # noqa: F401

    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(path)
    listener.listen()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        line = listener.accept()[0]
        if os.fork() == 0:
            break
        line.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    request, fds, *_ = socket.recv_fds(line, 1 << 20, 5)
    if fork := os.fork():
        report_on(line, fork)
    for number, fd in enumerate(fds[:3]):
        os.dup2(fd, number)
    for fd in fds[3:]:
        assert ctypes.CDLL(None).setns(fd, 0) == 0
    argv, env = json.loads(request)
    os.environ.update(env)
    return argv


if sys.argv[1] == "--serve":
    import runpy

    sys.argv = serve(sys.argv[2])
    runpy.run_path(sys.argv[0], run_name="__main__")
else:
    stand_in(sys.argv[1], sys.argv[2:])
