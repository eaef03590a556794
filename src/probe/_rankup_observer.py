"""Looks at the engine now and then, and finds how long it has waited for other ranks."""

from __future__ import annotations

import _operator
import _thread
import gc
import itertools
import sys
import time

from _rankup_recorder import Recorder, default_group

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

    from _rankup_recorder import Json, Unfinished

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
# The parts of PyTorch in which a thread may wait for gloo, and the CPU that it then uses at most.
WAITING_PARTS = ("distributed/", "autograd/", "nn/parallel/", "futures/", "_ops.py", "_tensor.py")
WAITING_CPU = 0.02


def list_stacks() -> dict[int, list[FrameType]]:
    """Each thread's frames, innermost first, but for the caller's own.

    Before Python 3.12, a collection of garbage inside _current_frames can deadlock. The calls are
    chained in C, so that no other thread can find the collector off, or switch it meanwhile.
    """
    call = _operator.methodcaller("__call__")
    ways = ([gc.isenabled, sys._current_frames], [gc.disable, sys._current_frames, gc.enable])
    calls = itertools.chain.from_iterable(map(ways.__getitem__, map(call, [gc.isenabled])))
    innermost = list(map(call, calls))[1]
    del innermost[_thread.get_ident()]
    stacks: dict[int, list[FrameType]] = {}
    for thread, frame in innermost.items():
        stacks[thread] = []
        while frame is not None:
            stacks[thread].append(frame)
            frame = frame.f_back
    return stacks


def _started_by_script(stacks: dict[int, list[FrameType]]) -> set[int]:
    """Not the main thread, nor autograd's, which work for it."""
    return {thread for thread in stacks if stacks[thread][-1].f_code.co_name == "_bootstrap"}


class Observer:
    def __init__(self) -> None:
        self.recorder: Recorder | None = None
        self.main_thread = self.thread = _thread.get_ident()
        self.counts: dict[tuple[str, str], tuple[int, int]] = {}
        self.waited = 0.0
        self._clock = time.pthread_getcpuclockid(self.main_thread)
        self._idle = self._still = self._held = self._share = self._cpu = 0.0
        self._looks = self._strays = 0
        self._position: object = None
        self._wait: object = None
        self._unfinished: list[Unfinished] | None = None
        self._waiter = self.main_thread
        self._is_on_gpu = False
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
        stacks = list_stacks()
        self._note_position(stacks.get(self.main_thread, []), elapsed)
        cpu_before, self._cpu = self._cpu, time.clock_gettime(self._clock)
        computes = self._cpu - cpu_before > WAITING_CPU * max(elapsed, 0.1)
        # Another thread may keep a group of its own going.
        stands = self._idle > 0 or any(self.counts[group] == before.get(group) for group in busy)
        wait = self._find_wait(stacks) if stands and self._still >= WAIT_MIN else None
        self._held = self._held + elapsed if wait == self._wait else min(self._idle, self._still)
        self._wait = wait
        if wait is not None and not self._is_blocked(stacks.get(self._waiter, []), computes):
            self._held = 0.0
        is_long = self._held >= (SETUP_WAIT_MIN if self._setup else WAIT_MIN)
        self.waited = self._held if wait is not None and is_long else 0.0

    def _note_position(self, stack: list[FrameType], elapsed: float) -> None:
        """One look elsewhere is no move, since a wait may be a loop that polls."""
        position = [(id(frame.f_code), frame.f_lineno) for frame in stack]
        self._strays = 0 if position == self._position else self._strays + 1
        self._still += elapsed
        if self._strays > 1 or (self._strays and self._still < WAIT_MIN):
            self._position, self._strays, self._still = position, 0, 0.0

    def _find_wait(self, stacks: dict[int, list[FrameType]]) -> object:
        """What stays the same for as long as one wait lasts, or None."""
        self._setup, self._waiter = "", self.main_thread
        if self.recorder and self._unfinished is None:
            self._unfinished = self.recorder.list_unfinished()
        others, unfinished = _started_by_script(stacks), self._unfinished or []
        own = [record for record in unfinished if record.thread not in others]
        # A thread may listen for a message all through the job, unless it is the one that trains.
        is_joining = _is_joining(stacks.get(self.main_thread, []))
        foreign = [record for record in unfinished if is_joining or not record.is_transfer]
        if not own and foreign:
            self._waiter = foreign[0].thread
            own = [record for record in foreign if record.thread == self._waiter]
        if own:
            self._is_on_gpu = any(record.backend != "gloo" for record in own)
            only_transfers = all(record.is_transfer for record in own)
            return [record.key for record in own], only_transfers and self.counts
        for frame in stacks.get(self.main_thread, []):
            path, name = frame.f_code.co_filename, frame.f_code.co_name
            if name in SETUP_CALLS and ("/torch/distributed/" in path or "/rankup/" in path):
                self._setup = name
        return (self._setup, self.counts) if self._setup and self._idle else None

    def _is_blocked(self, stack: list[FrameType], computes: bool) -> bool:
        """An operation may stay unfinished beside other work. On a GPU, any line may wait."""
        if self._setup or self._is_on_gpu:
            return True
        if not stack:
            return False
        code = stack[0].f_code
        if "is_completed" in code.co_names:
            return True
        if computes and self._waiter == self.main_thread:
            return False
        if code.co_filename.rpartition("/torch/")[2].startswith(WAITING_PARTS):
            return True
        line = sys.modules["linecache"].getline(code.co_filename, stack[0].f_lineno)
        return "wait(" in line or "wait_" in line or (not line and "wait" in code.co_names)

    def _read_groups(self, recorder: Recorder) -> Json:
        stacks = list_stacks()
        others = _started_by_script(stacks)
        is_joining = _is_joining(stacks.get(self.main_thread, []))
        del stacks
        waiter = self._waiter if self.waited else self.main_thread
        issuers, groups = recorder.describe(others - {waiter})
        working = [thread for thread in issuers if thread in others]
        leaves_it_to_them = is_joining or len(working) == len(issuers)
        self.thread = working[-1] if not self.waited and working and leaves_it_to_them else waiter
        return groups

    def describe(self, is_thorough: bool) -> str:
        """As JSON. Reading the records holds the engine up, so a glance spares one that moves."""
        numbers = {
            "waited": int(self.waited * 1000),
            "idle": int(self._idle * 1000),
            "still": int(self._still * 1000),
            "operations": sum(ended for _, ended in self.counts.values()),
            "looks": self._looks,
            "share": round(self._share * 1000),
        }
        state: Json = {**numbers, "setup": self._setup if self.waited else ""}
        if self.recorder and (is_thorough or self._idle >= WAIT_MIN or self.waited):
            state.update(
                self._read_groups(self.recorder), is_renumbered=self.recorder.is_renumbered
            )
            return str(self.recorder.json.dumps(state))
        # The script may not have imported json.
        return repr(state).replace("'", '"')


def _is_joining(stack: list[FrameType]) -> bool:
    """Whether it only waits for another thread to end."""
    return any(
        frame.f_code.co_name in ("join", "_shutdown", "result")
        and frame.f_code.co_filename.endswith(("/threading.py", "/futures/_base.py"))
        for frame in stack
    )
