"""The probe: a thread in a Python engine that tells the rank's watcher where the engine waits.

src/watcher/probe_link.h has the lines that they exchange. It imports only what is built into
Python, and nothing once it runs, so that it never meets one of the user's modules or imports.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import atexit
import faulthandler
import os
import sys
import time

from _rankup_observer import Observer, list_stacks
from _rankup_recorder import switch_on_if_old

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _rankup_imports import ImportList

STACK_SIGNAL = _signal.SIGRTMIN + 5
# A look may take this share of the time. Those of a large job come more seldom for that.
LOOK_SHARE, INTERVAL_MIN, INTERVAL_MAX = 0.001, 0.25, 2.0

_probe: Probe | None = None


def start(imports: ImportList | None = None) -> None:
    """Once in each process. It does nothing outside a watched job."""
    global _probe
    name = os.environ.get("RANKUP_INTERNAL_PROBE", "").partition(" ")[0]
    if name and (_probe is None or _probe.pid != os.getpid()):
        _probe = Probe(name, imports)
        switch_on_if_old()


def warn(text: str) -> None:
    if _probe:
        _probe.complain(text)


def _format_stacks(last_thread: int) -> str:
    """As faulthandler does, but with no limit on threads or frames."""
    lines = []
    threads = list_stacks()
    for thread in sorted(threads, key=lambda thread: thread == last_thread):
        lines.append(f"Thread {thread:#018x} (most recent call first):")
        for frame in threads[thread]:
            code = frame.f_code
            line = f'  File "{code.co_filename}", line {frame.f_lineno} in {code.co_name}'
            lines.append(line.replace("\n", " "))
    return "\n".join(lines)


def _choose_interval(last: float, cost: float) -> float:
    """It is uneven, so that the looks do not all fall on one part of a training step."""
    interval = max(min(cost / LOOK_SHARE, 1.25 * last, INTERVAL_MAX), INTERVAL_MIN)
    return interval + time.monotonic_ns() % 997 / 997 * 0.02


class Probe:
    def __init__(self, socket_name: str, imports: ImportList | None) -> None:
        self.pid = os.getpid()
        self._imports = imports
        self._socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        try:
            # It blocks, or faulthandler would lose what does not fit at once.
            self._socket.settimeout(None)
            self._socket.connect("\0" + socket_name)
        except OSError:
            self._socket.close()
            raise
        self._inode = os.fstat(self._socket.fileno()).st_ino
        self._observer = Observer()
        self._log_folder = self._greeting = ""
        self._told: object = None
        self._is_waiting = False
        self._running = _thread.allocate_lock()

        # The thread inherits this mask, and so never takes a signal that is meant for the engine.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        try:
            self._running.acquire()
            _thread.start_new_thread(self._run, ())
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
        # For when C code holds the GIL. The watcher sends it to the probe's thread alone.
        if _signal.getsignal(STACK_SIGNAL) == _signal.SIG_DFL:
            faulthandler.register(STACK_SIGNAL, self._socket.fileno(), all_threads=True)
        os.register_at_fork(after_in_child=self._close)
        atexit.register(self._stop)

    def _has_socket(self) -> bool:
        """A script that closes all its descriptors may have opened a file under that number."""
        try:
            return os.fstat(self._socket.fileno()).st_ino == self._inode
        except OSError:
            return False

    def _close(self) -> None:
        if self._socket.fileno() >= 0 and _signal.getsignal(STACK_SIGNAL) == _signal.SIG_DFL:
            faulthandler.unregister(STACK_SIGNAL)
        if self._has_socket():
            self._socket.close()
        else:
            self._socket.detach()

    def _stop(self) -> None:
        """The last of the exit handlers. A thread must not be inside PyTorch when Python ends."""
        if self._has_socket():
            self._socket.shutdown(_socket.SHUT_RD)
            if not self._running.acquire(timeout=3):
                return
        self._close()

    def _send(self, *lines: str) -> None:
        if not self._has_socket():
            raise EOFError
        text = "".join(line + "\n" for line in lines)
        self._socket.sendall(text.encode(errors="backslashreplace"), _socket.MSG_NOSIGNAL)

    def _receive(self, timeout: float) -> bytes:
        if not self._has_socket():
            raise EOFError
        timeval = divmod(int(timeout * 1e6), 10**6)
        option = b"".join(number.to_bytes(8, sys.byteorder) for number in timeval)
        self._socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_RCVTIMEO, option)
        try:
            received = self._socket.recv(1 << 16)
        except BlockingIOError:
            return b""
        if not received:
            raise EOFError
        return received

    def _run(self) -> None:
        try:
            _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [STACK_SIGNAL])
            self._serve_to_the_end()
        except BaseException as error:
            self.complain(f"the probe has ended, and a hang will show less: {error!a}")
        finally:
            self.complain("")
            self._running.release()

    def complain(self, text: str) -> None:
        """Without a text, it says that the probe is gone."""
        try:
            self._send(f"warning {text}" if text else "bye")
        except (OSError, EOFError):
            return

    def _serve_to_the_end(self) -> None:
        try:
            self._serve()
        except EOFError:
            # After a time-out, the engine ends before anyone asks.
            recorder = self._observer.recorder
            if self._told is not None and recorder and recorder.list_unfinished():
                self._save_records()

    def _serve(self) -> None:
        looked_at, interval, unread = time.monotonic(), INTERVAL_MIN, b""
        while True:
            self._greet()
            unread += self._receive(max(looked_at + interval - time.monotonic(), 0.001))
            *lines, unread = unread.split(b"\n")
            requests = dict(line.decode().split() for line in lines)
            if "folder" in requests:
                self._log_folder = os.fsdecode(bytes.fromhex(requests.pop("folder")))
            serial = max(map(int, requests.values()), default=0)
            if serial:
                self._send(f"alive {serial}")
            now, began = time.monotonic(), time.thread_time()
            if serial or now >= looked_at + interval:
                # The time for which the process was stopped is no wait.
                self._look(min(now - looked_at, interval + 1))
                looked_at = now
                interval = _choose_interval(interval, time.thread_time() - began)
                self._save_imports()
            if serial:
                self._send_snapshot("state", is_thorough="examine" in requests)
                if "examine" in requests:
                    self._save_records()
                self._send(f"done {serial}")

    def _greet(self) -> None:
        signal = STACK_SIGNAL if _signal.getsignal(STACK_SIGNAL) == _signal.SIG_DFL else 0
        standing = 2 if self._observer.recorder else int("torch" in sys.modules)
        greeting = f"hello {_thread.get_native_id()} {signal} {standing}"
        if greeting != self._greeting:
            self._greeting = greeting
            self._send(greeting)

    def _look(self, elapsed: float) -> None:
        observer, waited = self._observer, self._observer.waited
        observer.look(elapsed)
        if self._is_waiting and observer.waited < waited:
            self._is_waiting = False
            self._send("woke")
        if observer.waited and not self._is_waiting:
            self._is_waiting, self._told = True, observer.counts
            self._send_snapshot("waits", is_thorough=True)
        elif not self._is_waiting and self._told not in (None, observer.counts):
            self._told = None
            self._send("moved")

    def _send_snapshot(self, word: str, is_thorough: bool) -> None:
        state = self._observer.describe(is_thorough)
        self._send(_format_stacks(self._observer.thread), f"{word} {state}")

    def _save_imports(self) -> None:
        try:
            if self._imports and self._imports.save_if_new():
                self._send("imported")
        except Exception as error:
            self._imports = None
            self.complain(f"cannot list the imports for --standby: {error!a}")

    def _save_records(self) -> None:
        try:
            if self._log_folder and self._observer.recorder:
                self._observer.recorder.save(self._log_folder)
        except Exception as error:
            self.complain(f"cannot keep the flight records in --log-dir: {error!a}")
