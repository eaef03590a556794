"""Lets a standby's imports take effect where the script has them, and checks that they may."""

from __future__ import annotations

import builtins
import os
import sys

from _rankup_imports import apply_changes, get_variables, list_changes
from _rankup_preload import GPU_DEVICES, list_open_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from _rankup_preload import Import

# Python and C libraries read these as they load, which cannot be seen.
READ_IN_C = (
    *(b"PYTHON", b"LD_", b"LC_", b"LANG", b"MALLOC_", b"TORCH_", b"PYTORCH_", b"CUDA_"),
    *(b"OMP_", b"GOMP_", b"KMP_", b"MKL_", b"OPENBLAS_"),
)


def select_read(names: Iterable[bytes], one: Import) -> list[bytes]:
    """Those of the variables that the import is known or likely to have read."""
    return sorted(
        name
        for name in names
        if name in one.read or (name.startswith(READ_IN_C) and not one.is_standard)
    )


def _list_connections() -> set[str]:
    kinds = ("socket:", "pipe:", *GPU_DEVICES)
    return {file for file in list_open_files().values() if file.startswith(kinds)}


class Replay:
    """Stands before the import statement until the script has come to the last of the imports."""

    def __init__(
        self,
        imports: list[Import],
        of_attempt: set[bytes],
        start_cold: Callable[[str], object],
        warn: Callable[[str], object],
    ) -> None:
        """of_attempt: the variables that rankup has changed, which are known to do no harm."""
        self._imports, self._of_attempt = imports, of_attempt
        self._start_cold, self._warn = start_cold, warn
        self._pending = {one.package: one for one in imports[1:]}
        self._connections = _list_connections()
        self._pid = os.getpid()
        self._hooks: list[tuple[object, str, object, object]] = []
        self._done = 0
        self._take_effect(before=1)
        if self._pending:
            self._hook(builtins, "__import__")
        if self._pending and "importlib" in sys.modules:
            self._hook(sys.modules["importlib"], "import_module")

    def _hook(self, owner: object, function: str) -> None:
        original = getattr(owner, function)

        def hooked(name: str, *arguments: Any, **keywords: Any) -> Any:
            level = arguments[3] if len(arguments) > 3 else keywords.get("level")
            if self._pending and not level and isinstance(name, str):
                self._reach(self._pending.pop(name.partition(".")[0], None))
            return original(name, *arguments, **keywords)

        self._hooks.append((owner, function, original, hooked))
        setattr(owner, function, hooked)

    def _reach(self, one: Import | None) -> None:
        if one is None:
            return
        self._take_effect(before=one.position)
        self._check_variables(one)
        self._take_effect(before=one.position + 1)
        if self._pending:
            return
        for owner, function, original, hooked in self._hooks:
            if getattr(owner, function) is hooked:
                setattr(owner, function, original)

    def _take_effect(self, before: int) -> None:
        """Also for earlier imports that the script has left out: later ones may rest on them."""
        due, self._done = self._imports[self._done : before], max(self._done, before)
        for one in due:
            apply_changes(one.changes)
            for is_first, path in one.paths:
                if path not in sys.path:
                    sys.path.insert(0 if is_first else len(sys.path), path)
            for stream, output in (
                (sys.__stdout__, one.output[0]),
                (sys.__stderr__, one.output[1]),
            ):
                if output and stream:
                    stream.flush()
                    stream.buffer.write(output)
                    stream.flush()

    def _check_variables(self, one: Import) -> None:
        changed = set(list_changes(one.variables, get_variables())) - self._of_attempt
        read = select_read(changed, one)
        # Peers or children would notice a second start.
        may_start_again = os.getpid() == self._pid and _list_connections() <= self._connections
        names = read if one.is_standard or not may_start_again else read or sorted(changed)
        if not names:
            return
        text = (
            f"imported {one.package} with another {os.fsdecode(names[0])} than the script has set"
        )
        if may_start_again:
            self._start_cold(text)
        self._warn(
            f"the standby has {text}; set it to the same in each attempt, or before all imports"
        )
