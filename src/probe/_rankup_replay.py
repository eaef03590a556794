"""Lets a standby's imports take effect where the script has them, and checks that they may."""

from __future__ import annotations

import builtins
import os
import sys
import time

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

# Later, a script may have done work that must not be done twice.
RESTART_SECONDS = 2.0


def select_read(names: Iterable[bytes], one: Import) -> list[bytes]:
    """Those of the variables that the import is known or likely to have read."""
    return sorted(
        name
        for name in names
        if name in one.read or (name.startswith(READ_IN_C) and not one.is_standard)
    )


def _list_named(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> list[str]:
    """The modules that a call of __import__ names, parents first."""
    parts = name.split(".") if name else []
    if level:
        package = (globals or {}).get("__package__") or ""
        parts = package.rsplit(".", level - 1)[0].split(".") + parts
    parents = [".".join(parts[: count + 1]) for count in range(len(parts))]
    return parents + [".".join([*parts, item]) for item in fromlist or ()]


def _list_named_by_function(name: str, package: str | None = None) -> list[str]:
    """The same for importlib.import_module."""
    bare = name.lstrip(".")
    return _list_named(bare, {"__package__": package}, level=len(name) - len(bare))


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
        self._pending = {one.module: one for one in imports[1:]}
        self._connections = _list_connections()
        self._pid, self._began = os.getpid(), time.monotonic()
        self._hooks: list[tuple[object, str, object, object]] = []
        self._done = 0
        self._take_effect(before=1)
        if self._pending:
            self._hook(builtins, "__import__", _list_named)
        if self._pending and "importlib" in sys.modules:
            self._hook(sys.modules["importlib"], "import_module", _list_named_by_function)

    def _hook(self, owner: object, function: str, list_named: Callable[..., list[str]]) -> None:
        original = getattr(owner, function)

        def hooked(*arguments: Any, **keywords: Any) -> Any:
            try:
                modules = list_named(*arguments, **keywords)
            except (TypeError, AttributeError):
                modules = []
            for module in modules:
                self._reach(self._pending.pop(module, None))
            return original(*arguments, **keywords)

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
        while before < len(self._imports) and self._imports[before].is_early:
            before += 1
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

    def _may_start_again(self) -> bool:
        """Not where peers or children would notice."""
        return (
            time.monotonic() < self._began + RESTART_SECONDS
            and os.getpid() == self._pid
            and _list_connections() <= self._connections
        )

    def _check_variables(self, one: Import) -> None:
        ahead = {
            name for later in self._imports[one.position : self._done] for name in later.changes
        }
        changed = set(list_changes(one.variables, get_variables())) - self._of_attempt - ahead
        read = select_read(changed, one)
        doubtful = read or (sorted(changed) if one.may_read_all else [])
        text = f"imported {one.module} with another %s than the script has set"
        if doubtful and self._may_start_again():
            self._start_cold(text % os.fsdecode(doubtful[0]))
        if read:
            self._warn(
                f"the standby has {text % os.fsdecode(read[0])}; "
                "set it to the same in each attempt, or before all imports"
            )
