"""For --standby: the list of the modules that an engine imports, and the variables at that time."""

from __future__ import annotations

import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

    Variables = dict[bytes, bytes]
    Changes = dict[bytes, bytes | None]  # None unsets
    # A module's name, its file, and how the variables differed from those of the start.
    Entry = tuple[str, str, Changes]

LIST_FILE = "imports"
QUIET_SECONDS = 1.0
STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"


def get_variables() -> Variables:
    """The dict itself: a copy through os.environ at each import would take a tenth of a second."""
    variables: Variables = os.environ._data  # type: ignore[attr-defined]
    return variables


def list_changes(old: Variables | Changes, new: Variables | Changes) -> Changes:
    return {name: new.get(name) for name in {*old, *new} if old.get(name) != new.get(name)}


def apply_changes(changes: Changes) -> None:
    for name, value in changes.items():
        if value is None:
            os.environb.pop(name, None)
        else:
            os.environb[name] = value


def locate(spec: ModuleSpec | None) -> str:
    """A file, a namespace package's folder, or "" for a module that has neither."""
    if spec is None:
        return ""
    if spec.has_location:
        return spec.origin or ""
    return next(iter(spec.submodule_search_locations or ()), "")


def is_in_site(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def is_installed(path: str) -> bool:
    return is_in_site(path) or path.startswith(STANDARD_LIBRARY)


def read_list(folder: str) -> list[Entry]:
    with open(f"{folder}/{LIST_FILE}", "rb") as file:
        entries: list[Entry] = marshal.load(file)
    return entries


def _get_spec(name: str) -> ModuleSpec | None:
    """Not by getattr, which would set a lazy module off."""
    try:
        spec: ModuleSpec = object.__getattribute__(sys.modules[name], "__dict__")["__spec__"]
        return spec if spec.name == name else None
    except (KeyError, AttributeError):
        return None


class ImportList:
    """A finder that finds nothing, and notes what it is asked for."""

    def __init__(self, folder: str, preloaded: list[Entry]) -> None:
        self._folder = folder
        self._asked = {name: changes for name, _, changes in preloaded}
        self._asked_at = time.monotonic()
        self._saved = -1
        self._at_start = self._variables = dict(get_variables())
        self._changes: Changes = {}
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._asked:
            return
        if self._variables != get_variables():
            self._variables = dict(get_variables())
            self._changes = list_changes(self._at_start, self._variables)
        self._asked[name] = self._changes
        self._asked_at = time.monotonic()

    def invalidate_caches(self) -> None:
        pass

    def save_if_new(self) -> bool:
        """Gives whether it has, which it does only when the imports have come to a halt."""
        if len(self._asked) == self._saved or time.monotonic() < self._asked_at + QUIET_SECONDS:
            return False
        asked = self._asked.copy()
        entries = []
        for name, changes in asked.items():
            spec = _get_spec(name)
            path = locate(spec)
            if is_installed(path) and getattr(spec, "_initializing", False):
                return False
            if path:
                entries.append((name, path, changes))
        self._saved = len(asked)
        with open(f"{self._folder}/{LIST_FILE}.new", "wb") as file:
            marshal.dump(entries, file)
        os.replace(file.name, f"{self._folder}/{LIST_FILE}")
        return True
