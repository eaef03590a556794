"""What a worker tells whoever watches it: its failure, and its stacks on a hang."""

import faulthandler
import json
import logging
import math
import os
import signal
import sys
import time
import traceback
from pathlib import Path
from types import TracebackType

_STACK_SIGNAL = signal.SIGRTMIN + 4
_RECORDED = "_rankup_recorded"
_log = logging.getLogger("rankup")


class Witness:
    """Speaks for the process from the first worker() to its end."""

    def __init__(self) -> None:
        self.exit_timeout = 0.0
        self._pid = 0
        self._has_recorded = False
        self._exit_is_bounded = False
        self._earlier_hook = sys.excepthook

    def begin(self, exit_timeout: float) -> None:
        self.exit_timeout = exit_timeout
        if self._pid == 0:
            self._earlier_hook, sys.excepthook = sys.excepthook, self._on_uncaught
            self._pid = os.getpid()
            _offer_stacks()
        if self._has_recorded:
            # The script has got over that failure.
            Path(os.environ["TORCHELASTIC_ERROR_FILE"]).unlink(missing_ok=True)
            self._has_recorded = False

    def record(self, error: BaseException) -> None:
        """Writes the error file in torchrun's format, unless it holds this error or its cause."""
        path = os.environ.get("TORCHELASTIC_ERROR_FILE")
        if not path or not isinstance(error, Exception) or _was_recorded(error):
            return
        vars(error)[_RECORDED] = True
        details = {
            "py_callstack": _encodable("".join(traceback.format_exception(error))),
            "timestamp": str(int(time.time())),
        }
        summary = "".join(traceback.format_exception_only(error)).strip()
        report = json.dumps({"message": {"message": _encodable(summary), "extraInfo": details}})
        try:
            Path(path).write_text(report)
            self._has_recorded = True
        except OSError as failure:
            _log.error("cannot write TORCHELASTIC_ERROR_FILE: %s", failure)

    def bound_exit(self) -> None:
        """Ends the process if its threads or destructors keep it from ending by itself."""
        interactive = hasattr(sys, "ps1") or sys.flags.inspect
        if self._exit_is_bounded or interactive or os.getpid() != self._pid:
            return
        self._exit_is_bounded = True
        faulthandler.dump_traceback_later(self.exit_timeout, file=2, exit=True)
        # That timer stops with the interpreter, before the destructors of C++ libraries run.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(math.ceil(self.exit_timeout) + 2)

    def _on_uncaught(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        if os.getpid() == self._pid:
            self.record(error)
        self._earlier_hook(kind, error, trace)
        self.bound_exit()


def _was_recorded(error: BaseException) -> bool:
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        if getattr(link, _RECORDED, False):
            return True
        seen.add(id(link))
        link = link.__cause__ or link.__context__
    return False


def _encodable(text: str) -> str:
    """A file name that is not UTF-8 leaves surrogates in a message, which JSON readers refuse."""
    return text.encode(errors="backslashreplace").decode()


def _offer_stacks() -> None:
    path = os.environ.get("RANKUP_STACK_FILE")
    if not path:
        return
    try:
        # Never closed: the signal may come at any time.
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        faulthandler.register(_STACK_SIGNAL, file=fd, all_threads=True)
        os.write(fd, f"{os.getpid()} {_STACK_SIGNAL}\n".encode())
    except OSError as failure:
        _log.error("a hang will show no stack: cannot write RANKUP_STACK_FILE: %s", failure)
