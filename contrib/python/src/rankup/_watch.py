"""What a worker tells whoever watches it: its failure, and its progress."""

import atexit
import faulthandler
import importlib
import json
import logging
import math
import os
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from types import TracebackType

_HEARTBEAT_PATIENCE = 3.0
_RECORDED = "_rankup_recorded"
_log = logging.getLogger("rankup")


class Witness:
    """Speaks for the process from the first worker() to its end."""

    def __init__(self) -> None:
        self._exit_timeout = 0.0
        self._pid = 0
        self._has_failed = False
        self._has_recorded = False
        self._earlier_hook = sys.excepthook

    def begin(self, exit_timeout: float) -> None:
        self._exit_timeout = exit_timeout
        if self._pid == 0:
            self._earlier_hook, sys.excepthook = sys.excepthook, self._on_uncaught
            # Unlike atexit, this comes before the wait for other threads.
            getattr(threading, "_register_atexit", atexit.register)(self._on_exit)
        if self._pid != os.getpid():
            self._pid = os.getpid()
            _start_probe()
        # The script has got over any earlier failure.
        self._has_failed = False
        if self._has_recorded:
            Path(os.environ["TORCHELASTIC_ERROR_FILE"]).unlink(missing_ok=True)
            self._has_recorded = False

    def record(self, error: BaseException) -> None:
        """Writes the error file in torchrun's format, unless it holds this error or its cause."""
        self._has_failed = True
        path = os.environ.get("TORCHELASTIC_ERROR_FILE")
        if not path or not isinstance(error, Exception) or _was_recorded(error):
            return
        vars(error)[_RECORDED] = True
        details = {
            "py_callstack": _encodable(_format_trace(error)),
            "timestamp": str(int(time.time())),
        }
        summary = "".join(traceback.format_exception_only(error)).strip()
        report = json.dumps({"message": {"message": _encodable(summary), "extraInfo": details}})
        try:
            Path(path).write_text(report)
            self._has_recorded = True
        except OSError as failure:
            _log.error("cannot write TORCHELASTIC_ERROR_FILE: %s", failure)

    def _on_exit(self) -> None:
        """After a failure, ends the process if its threads or destructors hold it."""
        interactive = hasattr(sys, "ps1") or sys.flags.inspect
        if not self._has_failed or interactive or os.getpid() != self._pid:
            return
        faulthandler.dump_traceback_later(self._exit_timeout, file=2, exit=True)
        # That timer stops with the interpreter, before the destructors of C++ libraries run.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(math.ceil(self._exit_timeout) + 2)

    def _on_uncaught(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        if os.getpid() == self._pid:
            self.record(error)
        self._earlier_hook(kind, error, trace)


def touch_heartbeat(path: str) -> None:
    """Waits for the watcher to make the file again, if a cleaner has removed it."""
    deadline = time.monotonic() + _HEARTBEAT_PATIENCE
    while True:
        try:
            return os.utime(path)
        except FileNotFoundError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.02)


def _was_recorded(error: BaseException) -> bool:
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        if getattr(link, _RECORDED, False):
            return True
        seen.add(id(link))
        link = link.__cause__ or link.__context__
    return False


def _format_trace(error: BaseException) -> str:
    """Leaves out the frames of this package that the error was thrown into."""
    trace = error.__traceback__
    while trace and trace.tb_next and trace.tb_frame.f_globals.get("__package__") == __package__:
        trace = trace.tb_next
    return "".join(traceback.format_exception(type(error), error, trace))


def _encodable(text: str) -> str:
    """A file name that is not UTF-8 leaves surrogates in a message, which JSON readers refuse."""
    return text.encode(errors="backslashreplace").decode()


def _start_probe() -> None:
    """Python does not find it with -I, or where a wrapper has replaced PYTHONPATH."""
    folder = os.environ.get("RANKUP_INTERNAL_PROBE", "").partition(" ")[2]
    if not folder:
        return
    sys.path.insert(0, folder)
    try:
        importlib.import_module("_rankup_probe").start()
    except Exception as failure:
        _log.error("a hang will show no stack: cannot start rankup's probe: %s", failure)
    finally:
        sys.path.remove(folder)
