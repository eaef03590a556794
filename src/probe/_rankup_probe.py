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

from _rankup_recorder import Recorder, default_group, switch_on_if_old

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

    from _rankup_recorder import Json

STACK_SIGNAL = _signal.SIGRTMIN + 5
# A look may take this share of the time. Those of a large job come more seldom for that.
LOOK_SHARE, INTERVAL_MIN, INTERVAL_MAX = 0.001, 0.25, 2.0
# Seconds of standing still, after which the records are read.
WAIT_MIN, SETUP_WAIT_MIN = 1.0, 5.0
# The number of looks over which the share of waiting is taken.
SHARE_LOOKS = 2400
# These wait for other ranks, and leave no record.
SETUP_CALLS = (
    "init_process_group",
    "new_group",
    "split_group",
    "monitored_barrier",
    "destroy_process_group",
    "open_group",
)

_probe: Probe | None = None


def start() -> None:
    """Once in each process. It does nothing outside a watched job."""
    global _probe
    name = os.environ.get("RANKUP_INTERNAL_PROBE", "").partition(" ")[0]
    if name and (_probe is None or _probe.pid != os.getpid()):
        _probe = Probe(name)
        switch_on_if_old()


class Observer:
    """Looks at the engine now and then, and finds how long it has waited for other ranks."""

    def __init__(self) -> None:
        self.recorder: Recorder | None = None
        self.main_thread = self.thread = _thread.get_ident()
        self.counts: dict[tuple[str, str], tuple[int, int]] = {}
        self.waited = 0.0
        self._idle = self._still = self._share = 0.0
        self._looks = self._strays = 0
        self._position: object = None
        self._wait: object = None
        self._unfinished: list[tuple[str, int, bool]] | None = None
        self._groups: Json | None = None
        self._setup = ""

    def look(self, elapsed: float) -> None:
        if self.recorder is None and default_group() is not None:
            self.recorder = Recorder(default_group())
        before, self.counts = self.counts, self.recorder.count() if self.recorder else {}
        self._idle = self._idle + elapsed if self.counts == before else 0.0
        if not self._idle:
            self._unfinished = None
        busy = [group for group, (begun, ended) in self.counts.items() if begun != ended]
        if any(begun for begun, _ in self.counts.values()):
            self._looks = min(self._looks + 1, SHARE_LOOKS)
            self._share += (bool(busy) - self._share) / self._looks
        self._note_position(elapsed)
        # Another thread may keep a group of its own going.
        stands = self._idle > 0 or any(self.counts[group] == before.get(group) for group in busy)
        wait = self._find_wait() if stands and self._still >= WAIT_MIN else None
        if wait != self._wait:
            self._wait, self._groups, self.waited = wait, None, 0.0
        if wait is None or not self._is_blocked():
            self.waited = 0.0
        else:
            self.waited = (
                self.waited + elapsed if self.waited else min(self._still, self._idle) or elapsed
            )

    def _note_position(self, elapsed: float) -> None:
        """One look elsewhere is no move, since a wait may be a loop that polls."""
        frame = sys._current_frames().get(self.main_thread)
        position = [(id(each.f_code), each.f_lineno) for each in _callers(frame)]
        self._strays = 0 if position == self._position else self._strays + 1
        self._still += elapsed
        if self._strays > 1 or (self._strays and self._still < WAIT_MIN):
            self._position, self._strays, self._still = position, 0, 0.0

    def _find_wait(self) -> object:
        """What stays the same for as long as one wait lasts, or None."""
        self._setup = ""
        if self.recorder and self._unfinished is None:
            self._unfinished = self.recorder.list_unfinished()
        if self._unfinished:
            only_transfers = all(is_transfer for _, _, is_transfer in self._unfinished)
            return self._unfinished, only_transfers and self.counts
        for frame in _callers(sys._current_frames().get(self.main_thread)):
            path, name = frame.f_code.co_filename, frame.f_code.co_name
            if name in SETUP_CALLS and ("/torch/distributed/" in path or "/rankup/" in path):
                self._setup = name
        return (self._setup, self.counts) if self._setup and self._idle else None

    def _is_blocked(self) -> bool:
        """An operation may be left unfinished while the rank does something else."""
        if self._setup:
            return min(self._still, self._idle) >= SETUP_WAIT_MIN
        pending = self._read_groups()["pending"]
        # On a GPU, any line may wait for it.
        if any(not operation["group"].startswith("gloo:") for operation in pending):
            return True
        frame = sys._current_frames().get(self.thread)
        if not pending or frame is None:
            return False
        path = frame.f_code.co_filename
        if "/torch/" in path or "is_completed" in frame.f_code.co_names:
            return True
        line = sys.modules["linecache"].getline(path, frame.f_lineno)
        return "wait(" in line or "wait_" in line or (not line and "wait" in frame.f_code.co_names)

    def _read_groups(self) -> Json:
        if self._groups is None and self.recorder:
            self.thread, self._groups = self.recorder.describe(
                self.main_thread, set(sys._current_frames())
            )
        return self._groups or {}

    def describe(self, is_thorough: bool) -> str:
        """As JSON. Reading the records holds the engine up, so a glance spares one that moves."""
        if not (self.recorder or self.waited):
            zeros = '"waited": 0, "idle": 0, "operations": 0, "looks": 0, "share": 0'
            return f'{{{zeros}, "still": {int(self._still * 1000)}}}'
        state: Json = {
            "waited": int(self.waited * 1000),
            "idle": int(self._idle * 1000),
            "still": int(self._still * 1000),
            "operations": sum(ended for _, ended in self.counts.values()),
            "looks": self._looks,
            "share": round(self._share * 1000),
            "setup": self._setup if self.waited else "",
        }
        if self.recorder and (is_thorough or self._idle >= WAIT_MIN or self.waited):
            if not (self.waited and self._idle):
                self._groups = None
            state.update(self._read_groups(), is_renumbered=self.recorder.is_renumbered)
        return str(sys.modules["json"].dumps(state))


def _callers(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _format_stacks(last_thread: int) -> str:
    """As faulthandler does, but with no limit on threads or frames."""
    lines = []
    threads = sys._current_frames()
    del threads[_thread.get_ident()]
    for thread in sorted(threads, key=lambda thread: thread == last_thread):
        lines.append(f"Thread {thread:#018x} (most recent call first):")
        for frame in _callers(threads[thread]):
            code = frame.f_code
            line = f'  File "{code.co_filename}", line {frame.f_lineno} in {code.co_name}'
            lines.append(line.replace("\n", " "))
    return "\n".join(lines)


def _choose_interval(last: float, cost: float) -> float:
    """It is uneven, so that the looks do not all fall on one part of a training step."""
    interval = max(min(cost / LOOK_SHARE, 1.25 * last, INTERVAL_MAX), INTERVAL_MIN)
    return interval + time.monotonic_ns() % 997 / 997 * 0.02


class Probe:
    def __init__(self, socket_name: str) -> None:
        self.pid = os.getpid()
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
            self._complain(f"the probe has ended, and a hang will show less: {error!a}")
        finally:
            self._complain("")
            self._running.release()

    def _complain(self, text: str) -> None:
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

    def _save_records(self) -> None:
        try:
            if self._log_folder and self._observer.recorder:
                self._observer.recorder.save(self._log_folder)
        except Exception as error:
            self._complain(f"cannot keep the flight records in --log-dir: {error!a}")
