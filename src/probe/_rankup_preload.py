"""Imports an engine's installed packages in its standby, and holds back what that does."""

from __future__ import annotations

import os
import sys

from _rankup_imports import (
    apply_changes,
    get_variables,
    is_in_site,
    is_installed,
    list_changes,
    locate,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import FrameType, ModuleType
    from typing import Any, NoReturn

    from _rankup_imports import Changes, Entry

GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/")
# PyTorch reaches the driver through these two first.
CUDA_ENTRIES = ("_cuda_init", "_cuda_getDeviceCount")
EVERY_PACKAGE = "*"


class Unfit(BaseException):
    """These packages cannot be imported ahead, and may have left this process half changed.

    It is no Exception, which a package would take for the lack of an optional module.
    """

    def __init__(self, packages: set[str], position: int) -> None:
        self.packages, self.position = packages, position


class Import:
    """What the script's import of one module would have done, with all that this imports."""

    def __init__(self, position: int, module: str, is_standard: bool, is_early: bool) -> None:
        """is_early: it takes effect with the one before, as nobody may be seen to import it."""
        self.position, self.module = position, module
        self.is_standard, self.is_early = is_standard, is_early
        self.variables = dict(get_variables())
        self.read: set[bytes] = set()
        self.may_read_all = False  # it has gone through the variables, or loaded C code
        self.changes: Changes = {}
        self.paths: list[tuple[bool, str]] = []  # new in sys.path, and whether at its front
        self.output = [b"", b""]


class WatchedArguments(list):  # type: ignore[type-arg]
    """A sys.argv that keeps what it was asked."""

    def __init__(self, words: list[str]) -> None:
        super().__init__(words)
        self.questions: list[Callable[[list[str]], object]] = []

    def _ask(self, question: Callable[[list[str]], Any]) -> Any:
        self.questions.append(question)
        return question(list.copy(self))

    def __getitem__(self, key: Any) -> Any:
        return self._ask(lambda words: words[key])

    def __contains__(self, word: object) -> Any:
        return self._ask(lambda words: word in words)

    def __len__(self) -> Any:
        return self._ask(len)

    def __iter__(self) -> Any:
        return iter(self.copy())

    def copy(self) -> Any:
        return self._ask(list)

    def answers_alike(self, others: list[str]) -> bool:
        try:
            return all(question(others) == question(list.copy(self)) for question in self.questions)
        except IndexError:
            return False


def list_children() -> list[int]:
    pids: list[int] = []
    for thread in os.listdir("/proc/self/task"):
        try:
            with open(f"/proc/self/task/{thread}/children") as file:
                pids += map(int, file.read().split())
        except FileNotFoundError:
            continue
    return pids


def list_open_files() -> dict[int, str]:
    paths = {fd: f"/proc/self/fd/{fd}" for fd in map(int, os.listdir("/proc/self/fd"))}
    return {fd: os.readlink(path) for fd, path in paths.items() if os.path.lexists(path)}


def _name_package(module: str) -> str:
    return module.partition(".")[0]


def _is_linked_to_source(name: str, path: str) -> bool:
    """As after `flit install --symlink`."""
    top = os.path.dirname(path) if path.endswith("/__init__.py") else path
    return "." not in name and is_in_site(path) and not is_in_site(os.path.realpath(top))


class Preloader:
    def __init__(self, excluded: dict[str, int], output_files: list[int]) -> None:
        """excluded: packages to leave out, each from that position in the list on."""
        self.imports = [Import(0, "", is_standard=False, is_early=False)]
        self.arguments = WatchedArguments(sys.argv)
        self.entries: list[Entry] = []
        self._excluded, self._output_files = excluded, output_files
        self._output_read = [0, 0]
        self._at_start = dict(get_variables())
        self._paths: dict[str, str] = {}
        self._script_changes: Changes = {}
        self._position = 0
        self._unfit: set[str] = set()
        self._cuda_entries: dict[str, object] = {}

    def load(self, entries: list[Entry], must_stop: Callable[[], bool]) -> None:
        """It may be called again with a longer list. Raises Unfit."""
        self._paths = {name: path for name, path, _ in entries}
        mapping = type(os.environ)
        get_item = mapping.__getitem__

        def note_read(variables: os._Environ[str], name: str) -> str:
            if sys._getframe(1).f_code.co_name in ("copy", "__iter__"):
                self.imports[-1].may_read_all = True
            else:
                self.imports[-1].read.add(os.fsencode(name))
            return get_item(variables, name)

        mapping.__getitem__ = note_read  # type: ignore[method-assign]
        sys.meta_path.insert(0, self)
        arguments, sys.argv = sys.argv, self.arguments
        for self._position, (name, path, changes) in enumerate(entries):
            if name not in sys.modules and self._is_wanted(name, path):
                if must_stop():
                    break
                is_early = not self._set_variables(changes) and "." in name
                self.imports.append(Import(len(self.imports), name, not is_in_site(path), is_early))
                self._import(name)
        sys.argv = arguments
        sys.meta_path.remove(self)
        mapping.__getitem__ = get_item  # type: ignore[method-assign]
        while self._cuda_entries:
            setattr(sys.modules["torch._C"], *self._cuda_entries.popitem())
        self.entries = [entry for entry in entries if entry[0] in sys.modules]

    def undo(self) -> None:
        """Puts the variables and sys.path back as they were at the start."""
        apply_changes(list_changes(get_variables(), self._at_start))
        added = {path for one in self.imports for _, path in one.paths}
        sys.path[:] = [path for path in sys.path if path not in added]

    def _is_excluded(self, name: str) -> bool:
        starts = (self._excluded.get(key) for key in (_name_package(name), EVERY_PACKAGE))
        return any(start is not None and start <= self._position for start in starts)

    def _is_wanted(self, name: str, path: str) -> bool:
        parent = name.rpartition(".")[0]
        return (
            is_installed(path)
            and not self._is_excluded(name)
            and (not parent or parent in sys.modules)
            and not _is_linked_to_source(name, path)
        )

    def _set_variables(self, changes: Changes) -> bool:
        """As the script has, if it has. What the last package has set may differ by process."""
        before, now = {**self._at_start, **self._script_changes}, {**self._at_start, **changes}
        news = list_changes(before, now)
        news = {name: news[name] for name in news if name not in self.imports[-1].changes}
        apply_changes(news)
        self._script_changes = changes
        return bool(news)

    def _import(self, name: str) -> None:
        current, paths = self.imports[-1], sys.path[:]
        try:
            __import__(name)
        except BaseException:
            self._unfit.add(_name_package(name))
        has_gpu = any(file.startswith(GPU_DEVICES) for file in list_open_files().values())
        if self._unfit or has_gpu or list_children():
            raise Unfit({*self._unfit, _name_package(name)}, self._position)
        current.changes = list_changes(current.variables, get_variables())
        current.paths = [(new == sys.path[0], new) for new in sys.path if new not in paths]
        for number, stream in enumerate((sys.stdout, sys.stderr)):
            stream.flush()
            file, start = self._output_files[number], self._output_read[number]
            output = os.pread(file, os.fstat(file).st_size - start, start)
            self._output_read[number] += len(output)
            current.output[number] = output

    def _refuse(self, *_: object) -> NoReturn:
        """The packages are also kept, in case one of them catches everything."""
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code is not Preloader._import.__code__:
            if frame.f_code.co_name == "<module>":
                self._unfit.add(_name_package(frame.f_globals.get("__name__", "")))
            frame = frame.f_back
        raise Unfit(self._unfit, self._position)

    def _bar_cuda(self) -> None:
        core = sys.modules.get("torch._C")
        for name in CUDA_ENTRIES:
            if name not in self._cuda_entries and hasattr(core, name):
                self._cuda_entries[name] = getattr(core, name)
                setattr(core, name, self._refuse)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Refuses the user's modules, and any that the engine took from somewhere else."""
        self._bar_cuda()
        # A package may ask whether a module exists, without importing it.
        if sys._getframe(2).f_code.co_name != "_find_and_load_unlocked":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (one.find_spec(name, path, target) for one in later if hasattr(one, "find_spec"))
        spec = next(filter(None, specs), None)
        found = locate(spec)
        if found != self._paths.get(name, found) or (
            found
            and (
                self._is_excluded(name)
                or not is_installed(found)
                or _is_linked_to_source(name, found)
            )
        ):
            self._refuse()
        self.imports[-1].may_read_all |= found.endswith(".so") and is_in_site(found)
        return spec

    def invalidate_caches(self) -> None:
        pass
