"""A standby: the engine's next process, held before its script with the imports done.

All of this runs while Python is starting, so Python itself reads and runs the script afterwards.
src/watcher/standby.h has what the standby and its watcher exchange.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys

from _rankup_imports import apply_changes, is_in_site, read_list
from _rankup_preload import EVERY_PACKAGE, Preloader, Unfit, list_children, list_open_files
from _rankup_replay import Replay, select_read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

    from _rankup_imports import Changes, Entry, Variables

ROLE_VARIABLE = b"RANKUP_INTERNAL_STANDBY"
ORDER_FILE = "order"
# After so many fresh starts, it imports nothing from the place of the last trouble on.
TRIES_MAX = 8


class Order:
    """How the new attempt's command and variables differ from the standby's."""

    def __init__(self, path: str) -> None:
        self.attempt = self.dropped = 0
        self.arguments: list[str] = []
        self.changes: Changes = {}
        with open(path) as file:
            for line in file:
                word, _, value = line.strip().partition(" ")
                if word == "argument":
                    self.arguments.append(os.fsdecode(bytes.fromhex(value)))
                elif word == "variable":
                    name, is_set, text = bytes.fromhex(value).partition(b"=")
                    self.changes[name] = text if is_set else None
                else:
                    setattr(self, word, int(value))

    def edit(self, words: list[str]) -> None:
        words[len(words) - self.dropped :] = self.arguments


def _list_distributions() -> set[tuple[str, int]]:
    folders = [path for path in sys.path if is_in_site(path + "/") and os.path.isdir(path)]
    paths = [
        f"{path}/{name}" for path in folders for name in os.listdir(path) if name.endswith("-info")
    ]
    return {(path, os.lstat(path).st_mtime_ns) for path in paths}


def _open_scratch_file(folder: str) -> int:
    path = f"{folder}/output-{os.getpid()}"
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
    os.unlink(path)
    return fd


class Standby:
    def __init__(self, folder: str, role: str, variables: Variables) -> None:
        """variables: those that Python was started with."""
        self._mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        self._link = _socket.socket(fileno=os.dup(0))
        self._link.setblocking(True)
        self._folder, self._variables, self._directory = folder, variables, os.getcwd()
        with open("/proc/self/cmdline", "rb") as file:
            self._command = [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]
        self._tries, *pairs = role.split()[1:] or ["0"]
        self._excluded = {pair.partition(":")[0]: int(pair.partition(":")[2]) for pair in pairs}
        self._output_files = [_open_scratch_file(folder), _open_scratch_file(folder)]
        null = os.open(os.devnull, os.O_RDONLY)
        for number, fd in enumerate([null, *self._output_files]):
            os.dup2(fd, number)
        os.close(null)

    def wait(self) -> list[Entry]:
        """Returns only as the engine of a new attempt. Gives what is imported."""
        try:
            self._distributions = _list_distributions()
            self._preloader = Preloader(self._excluded, self._output_files)
            fds = self._await_order()
            self._order = Order(f"{self._folder}/{ORDER_FILE}")
            self._preloader.undo()
            obstacle = self._find_obstacle()
            if not obstacle:
                self._take_over(fds)
                return self._preloader.entries
        except Unfit as unfit:
            self._start_over(unfit)
        except Exception as error:
            obstacle = f"has failed: {error!a}"
        self._send(f"refused {obstacle}")
        os._exit(1)

    def replay(self, warn: Callable[[str], None]) -> None:
        def start_cold(reason: str) -> NoReturn:
            warn(f"attempt {self._order.attempt} starts cold, since the standby {reason}")
            changed = {**self._variables, **self._order.changes, ROLE_VARIABLE: b"list"}
            self._order.edit(self._command)
            self._execute({name: value for name, value in changed.items() if value is not None})

        Replay(self._preloader.imports, set(self._order.changes), start_cold, warn)

    def _send(self, line: str) -> None:
        self._link.sendall(line.encode(errors="backslashreplace") + b"\n", _socket.MSG_NOSIGNAL)

    def _has_order(self) -> bool:
        return os.path.exists(f"{self._folder}/{ORDER_FILE}")

    def _await_order(self) -> list[int]:
        """Gives the attempt's stdin, stdout and stderr."""
        while True:
            self._send("busy")
            self._preloader.load(read_list(self._folder), self._has_order)
            self._send("ready")
            request, extras, _, _ = self._link.recvmsg(1, _socket.CMSG_SPACE(3 * 4))
            if not request:
                os._exit(0)
            if extras:
                return list(memoryview(extras[0][2]).cast("i"))

    def _execute(self, variables: Variables) -> NoReturn:
        os.chdir(self._directory)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, self._mask)
        os.execve(sys.executable, self._command, variables)

    def _start_over(self, unfit: Unfit) -> NoReturn:
        """An import cannot be undone."""
        tries = int(self._tries) + 1
        packages = unfit.packages if tries < TRIES_MAX else {EVERY_PACKAGE}
        excluded = {**dict.fromkeys(packages, unfit.position), **self._excluded}
        role = " ".join(["wait", str(tries), *(f"{name}:{at}" for name, at in excluded.items())])
        # Without this file, the new process would run the script.
        os.stat(f"{self._folder}/sitecustomize.py")
        for child in list_children():
            os.kill(child, _signal.SIGKILL)
            os.waitpid(child, 0)
        for number in range(3):
            os.dup2(self._link.fileno(), number)
        self._execute({**self._variables, ROLE_VARIABLE: role.encode()})

    def _find_obstacle(self) -> str:
        if self._order.dropped >= len(sys.argv):
            return "was started for another script, or with other options for Python"
        arguments = sys.argv[:]
        self._order.edit(arguments)
        if not self._preloader.arguments.answers_alike(arguments):
            return "has a package that has read the last attempt's arguments"
        if _list_distributions() != self._distributions:
            return "is older than a package that has been installed or removed"
        for one in self._preloader.imports:
            for name in select_read(self._order.changes, one):
                return f"has loaded {one.module or 'Python'} with another {os.fsdecode(name)}"
        return ""

    def _take_over(self, fds: list[int]) -> None:
        files = list_open_files()
        sources = {}
        for number, scratch in enumerate(self._output_files, 1):
            # A package may have kept a copy of stdout or stderr.
            sources.update({fd: fds[number] for fd in files if os.path.sameopenfile(fd, scratch)})
        for fd, source in {**sources, **dict(enumerate(fds))}.items():
            os.dup2(source, fd, inheritable=fd < 3)
        for fd in *fds, *self._output_files:
            os.close(fd)
        if sys.__stdout__ and not sys.__stdout__.write_through:
            sys.__stdout__.reconfigure(line_buffering=os.isatty(1))
        apply_changes(self._order.changes)
        self._order.edit(sys.argv)
        self._preloader.arguments[:] = sys.argv
        if hasattr(sys, "orig_argv"):
            self._order.edit(sys.orig_argv)
        # These were for the last attempt.
        while _signal.sigtimedwait(_signal.valid_signals(), 0):
            pass
        self._send("taken")
        self._link.close()
        _signal.pthread_sigmask(_signal.SIG_SETMASK, self._mask)
