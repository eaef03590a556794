"""Reads PyTorch's flight recorders, once the engine itself has opened a process group."""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]

# ProcessGroupNCCL, the backend up to PyTorch 2.14, has a recorder of another kind.
OLD_NCCL = "nccl"
# The side on which all ranks must have as many elements, of one type.
EQUAL_SIDES = {
    "input": ("all_reduce", "allreduce", "broadcast", "reduce", "_reduce_scatter"),
    "output": ("all_gather", "_all_gather"),
}
TRANSFERS_MAX, FINISHED_MAX = 16, 4


def switch_on_if_old() -> None:
    """Before PyTorch 2.11 the recorder is off by default, and a later one warns of the old name."""
    names = ("TORCH_NCCL_TRACE_BUFFER_SIZE", "TORCH_FR_BUFFER_SIZE")
    paths = (f"{folder}/torch/version.py" for folder in sys.path)
    path = next(filter(os.path.isfile, paths), None)
    if path is None or any(name in os.environ for name in names):
        return
    with open(path, "rb") as file:
        major, _, rest = file.read().partition(b"__version__ = ")[2][1:].partition(b".")
    minor = rest.partition(b".")[0]
    if major == b"2" and minor.isdigit() and int(minor) < 11:
        os.putenv(names[int(minor) >= 8], "2000")


def default_group() -> Any:
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    return getattr(getattr(c10d, "GroupMember", None), "WORLD", None)


class Unfinished:
    def __init__(self, backend: str, entry: Json) -> None:
        self.backend, self.key = backend, (backend, entry["record_id"])
        self.is_transfer: bool = entry["is_p2p"]
        self.thread = _thread_of(entry)


class Recorder:
    def __init__(self, group: Any) -> None:
        """Not sooner, as the first dump of a backend fixes the size of its buffer."""
        # PyTorch has imported it.
        self.json: Any = sys.modules["json"]
        self._c10d = sys.modules["torch"]._C._distributed_c10d
        self._size: int = group.size()
        self.rank: int = group.rank()
        known = (os.environ.get("RANKUP_INTERNAL_WATCHED"), os.environ.get("WORLD_SIZE"))
        self.is_renumbered = known != (str(self.rank), str(self._size))
        self._backends: dict[str, tuple[str, dict[str, str]]] = {}
        if hasattr(self._c10d, "_dump_nccl_trace_json"):
            self._backends[OLD_NCCL] = ("_dump_nccl_trace", {})
        if hasattr(self._c10d, "FlightRecorderHook"):
            for name in ("gloo", "nccl2", "nccl-lazy"):
                self._backends[name] = ("_dump_fr_trace", {"backend": name})
        elif hasattr(self._c10d, "_dump_fr_trace_json"):
            self._backends["gloo"] = ("_dump_fr_trace", {})

    def _dump(self, entries: bool, only_active: bool = False) -> dict[str, Json]:
        return {
            backend: self.json.loads(
                getattr(self._c10d, call + "_json")(entries, only_active, **how)
            )
            for backend, (call, how) in self._backends.items()
        }

    def count(self) -> dict[tuple[str, str], tuple[int, int]]:
        """How many operations each group has begun and finished. It asks nothing of a GPU."""
        counts = {}
        for backend, dump in self._dump(entries=False).items():
            first = 1 if backend == OLD_NCCL else 0
            for name in dump.get("pg_config", {}):
                counts[backend, "named " + name] = (0, 0)
            for number, status in dump.get("pg_status", {}).items():
                counts[backend, number] = (
                    max(int(status["last_enqueued_collective"]) + 1 - first, 0),
                    max(int(status["last_completed_collective"]) + 1 - first, 0),
                )
        return counts

    def list_unfinished(self) -> list[Unfinished]:
        """Much quicker than describe."""
        return [
            Unfinished(backend, entry)
            for backend, dump in self._dump(entries=True, only_active=True).items()
            for entry in self._confirm(backend, dump.get("entries", []))
        ]

    def _confirm(self, backend: str, active: list[Json]) -> list[Json]:
        """Whether the old backend's transfers are through shows only in the finished records."""
        if backend == OLD_NCCL and any(entry["is_p2p"] for entry in active):
            active = self._dump(entries=True)[backend].get("entries", [])
        return _list_unfinished(backend, active)

    def describe(self, bystanders: set[int]) -> tuple[list[int], Json]:
        """Gives each record's thread, and the rank's part in its groups; see proto/snapshot.h."""
        dumps = self._dump(entries=True)
        entries = [entry for dump in dumps.values() for entry in dump.get("entries", [])]
        entered, pending, finished, is_complete = {}, [], [], True
        for backend, dump in dumps.items():
            recorded = dump.get("entries", [])
            latest = {entry["process_group"][0]: entry for entry in recorded}
            entered.update(
                {f"{backend}:{name}": latest[name]["collective_seq_id"] for name in latest}
            )
            is_complete &= set(dump.get("pg_status", {})) <= {str(e["pg_id"]) for e in recorded}
            for entry in _pick_pending(backend, recorded, latest, bystanders):
                pending.append(self._describe_operation(backend, dump, entry))
            for entry in _pick_finished(recorded):
                finished.append(self._describe_operation(backend, {}, entry))
        is_complete &= bool(entries)
        return list(map(_thread_of, entries)), {
            "entered": entered,
            "pending": pending,
            "finished": finished,
            "is_complete": is_complete,
        }

    def _describe_operation(self, backend: str, dump: Json, entry: Json) -> Json:
        """Without a dump, it leaves the members out."""
        group, purpose = entry["process_group"]
        listed = dump.get("pg_config", {}).get(group, {}).get("ranks", "[]")
        members = self.json.loads(listed) or list(range(self._size if dump else 0))
        # Such as "gloo:all_reduce", or "gloo:recv 0<-1" with the ranks of the group.
        name, _, ends = entry["profiling_name"].partition(":")[2].partition(" ")
        peer = ends.replace(">", "").rpartition("-")[2]
        return {
            "group": f"{backend}:{group}",
            "label": ""
            if purpose == "default_pg"
            else group
            if purpose == "undefined"
            else purpose,
            "members": _as_runs(sorted(members)),
            "name": name.strip("_"),
            "number": entry["p2p_seq_id" if entry["is_p2p"] else "collective_seq_id"],
            "is_transfer": entry["is_p2p"],
            "peer": members[int(peer)] if peer.isdigit() and int(peer) < len(members) else -1,
            "shape": "".join(
                _shape_of(entry, side)
                for side, names in EQUAL_SIDES.items()
                if name.startswith(names)
            ),
        }

    def save(self, folder: str) -> None:
        """Writes each backend's records where torchfrtrace can read those of all ranks."""
        for backend, dump in self._dump(entries=False).items():
            if dump.get("pg_status"):
                call, how = self._backends[backend]
                path = f"{os.path.dirname(folder)}/flight_{backend}"
                os.makedirs(path, exist_ok=True)
                with open(f"{path}/rank_{self.rank}", "wb") as file:
                    # Without the calls' stacks, for which PyTorch would import its compiler.
                    file.write(getattr(self._c10d, call)(True, False, False, **how))


def _thread_of(entry: Json) -> int:
    return int(entry.get("thread_id") or 0)


def _is_finished(entry: Json) -> bool:
    return bool(entry["retired"] or entry["state"] == "completed")


def _pick_finished(entries: list[Json]) -> list[Json]:
    """A rank that calls a collective otherwise than its peers may well get through it."""
    return [entry for entry in entries if _is_finished(entry) and not entry["is_p2p"]][
        -FINISHED_MAX:
    ]


def _list_unfinished(backend: str, entries: list[Json]) -> list[Json]:
    unfinished: list[Json] = []
    for entry in entries:
        if not _is_finished(entry):
            unfinished.append(entry)
        # That backend never marks the parts of a batch as finished, but only the batch.
        elif backend == OLD_NCCL:
            unfinished = [other for other in unfinished if other["pg_id"] != entry["pg_id"]]
    return unfinished


def _pick_pending(
    backend: str, entries: list[Json], latest: Json, bystanders: set[int]
) -> list[Json]:
    """The first unfinished collective of each group, and the last sends and receives."""
    a_second_ago = time.time_ns() - 10**9
    unfinished = [
        entry
        for entry in _list_unfinished(backend, entries)
        # A group that was destroyed leaves its name to the next.
        if entry["pg_id"] == latest[entry["process_group"][0]]["pg_id"]
        and (
            _thread_of(entry) not in bystanders
            or (not entry["is_p2p"] and entry["time_created_ns"] < a_second_ago)
        )
    ]
    transfers = [entry for entry in unfinished if entry["is_p2p"]][-TRANSFERS_MAX:]
    if transfers:
        unfinished = [e for e in unfinished if not e["profiling_name"].endswith(":coalesced")]
    # gloo takes a transfer for unfinished until it is waited for, and it holds nothing up.
    if backend == "gloo" and unfinished and not unfinished[-1]["is_p2p"]:
        transfers = []
    firsts = {entry["pg_id"]: entry for entry in reversed(unfinished) if not entry["is_p2p"]}
    return sorted([*firsts.values(), *transfers], key=lambda entry: entry["record_id"])


def _shape_of(entry: Json, side: str) -> str:
    total = 0
    for sizes in entry[f"{side}_sizes"]:
        count = 1
        for size in sizes:
            count *= size
        total += count
    types = entry[f"{side}_dtypes"]
    return f"{total:,} x {types[0]}" if types else ""


def _as_runs(ranks: list[int]) -> str:
    runs, at = [], 0
    while at < len(ranks):
        step = ranks[at + 1] - ranks[at] if at + 1 < len(ranks) else 1
        end = at + 1
        while end < len(ranks) and ranks[end] - ranks[end - 1] == step:
            end += 1
        runs.append(f"{ranks[at]} {ranks[end - 1]} {step}")
        at = end
    return " ".join(runs)
