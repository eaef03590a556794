"""The worker, and the order in which it is set up and taken down."""

from __future__ import annotations

import atexit
import importlib.util
import os
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ._identity import Error, Identity, choose_devices, read_identity, read_nccl_id, read_number
from ._logging import parse_level, set_up_logging
from ._watch import Witness, touch_heartbeat

if TYPE_CHECKING:
    import torch

_SEEDS = range(2**63)
_CUDNN_MODES = ("on", "off", "deterministic", "benchmark")


@dataclass(frozen=True, kw_only=True)
class Worker:
    """This process's place in the job."""

    rank: int
    world_size: int
    local_rank: int
    local_world_size: int
    node_rank: int
    nodes: int
    devices: tuple[int, ...]
    """The indexes of the rank's GPUs; none on CPUs."""
    backend: str | None
    """That of the process group, or None if there is no group."""
    seed: int | None
    """What this rank's generators were seeded with."""
    amp: bool
    resume: Path | None
    """The checkpoint that `rankup --resume` found."""
    nccl_id: bytes | None = field(repr=False)
    """rankup's ncclUniqueId. It serves one communicator, once; PyTorch does not use it."""

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def is_local_main(self) -> bool:
        return self.local_rank == 0

    @property
    def device(self) -> torch.device:
        """The first GPU, or the CPU. It needs PyTorch."""
        from . import _torch

        return _torch.device_of(self.devices)

    def heartbeat(self) -> None:
        """Tells `rankup --hang-timeout` that this rank makes progress."""
        path = os.environ.get("RANKUP_HEARTBEAT_FILE")
        try:
            if path:
                touch_heartbeat(path)
        except OSError as failure:
            raise Identity(rank=self.rank).error(
                f"cannot touch RANKUP_HEARTBEAT_FILE: {failure}; a container must see that folder"
            ) from None


def _is_installed(name: str) -> bool:
    return importlib.util.find_spec(name) is not None


def _choice(name: str, value: str, choices: tuple[str, ...]) -> str:
    word = str(value).strip().lower()
    if word not in choices:
        raise ValueError(f"{name} is {value!r}; choose one of {', '.join(map(repr, choices))}")
    return word


def _choose_seed(seed: int | None, offset: int) -> int | None:
    if seed is None and os.environ.get("RANKUP_SEED"):
        seed = read_number(os.environ, "RANKUP_SEED", _SEEDS)
    if seed is None:
        return None
    if not hasattr(seed, "__index__") or int(seed) not in _SEEDS:
        raise ValueError(f"seed is {seed!r}, and must be a whole number from 0 to 2**63 - 1")
    return int(seed) + offset


def _seed_generators(seed: int) -> None:
    random.seed(seed)
    if _is_installed("numpy"):
        import numpy

        numpy.random.seed(seed % 2**32)


def _choose_backend(wanted: str, identity: Identity, devices: tuple[int, ...]) -> str | None:
    if wanted == "nccl" and not devices:
        raise identity.error("backend 'nccl' needs a GPU, and none can be used; check nvidia-smi")
    if wanted == "none" or (wanted == "auto" and identity.world_size == 1):
        return None
    if wanted == "auto":
        return "nccl" if devices else "gloo"
    return wanted


class _Group:
    """The process group. After a failure it stays open until the process has said why."""

    def __init__(self) -> None:
        self.backend: str | None = None
        self._pid = 0
        atexit.register(self._close_at_exit)

    def open(self, identity: Identity, ready: Worker, timeout: float) -> None:
        if ready.backend:
            from . import _torch

            _torch.refuse_open_group(identity)
            self.backend, self._pid = ready.backend, os.getpid()
            _torch.open_group(identity, ready.backend, ready.devices, timeout)

    def close(self) -> None:
        if self.backend and self._pid == os.getpid():
            from . import _torch

            self.backend = None
            _torch.close_group()

    def _close_at_exit(self) -> None:
        # NCCL would wait for peers that are stuck in a collective. Its destructor aborts instead.
        if self.backend != "nccl":
            self.close()


_witness = Witness()
_group = _Group()
_in_use = threading.Lock()


@contextmanager
def worker(
    *,
    backend: Literal["auto", "nccl", "gloo", "none"] = "auto",
    require_gpus: bool = False,
    seed: int | None = None,
    seed_per_rank: bool = False,
    cudnn: Literal["on", "off", "deterministic", "benchmark"] | None = None,
    tf32: bool | None = None,
    amp: bool = False,
    detect_anomaly: bool | None = None,
    log_level: int | str | None = "INFO",
    timeout: float = 1800,
    exit_timeout: float = 30,
) -> Iterator[Worker]:
    """Selects the device and opens the process group, and closes it when the block ends.

    An option that is None leaves its setting as it is.

    backend: "auto" is NCCL with GPUs and gloo without; it opens no group for a single process, or
        without PyTorch.
    require_gpus: fail if there is no GPU, rather than run on CPUs.
    seed: for Python, NumPy and PyTorch. The default is that of `rankup --seed`.
    seed_per_rank: add the rank to the seed.
    cudnn: whether cuDNN is used, and how it picks its algorithms.
    tf32: whether matrix products and cuDNN may use TF32.
    amp: the script uses mixed precision, which rules out tf32=True. It is kept as Worker.amp.
    detect_anomaly: autograd's anomaly detection.
    log_level: the root logger's level on rank 0; the other ranks log only errors.
    timeout: the seconds that the group's start, and each collective, may take.
    exit_timeout: the seconds that the process may take to end after a failure.
    """
    wanted = _choice("backend", backend, ("auto", "nccl", "gloo", "none"))
    mode = None if cudnn is None else _choice("cudnn", cudnn, _CUDNN_MODES)
    level = None if log_level is None else parse_level(log_level)
    if tf32 and amp:
        raise ValueError("tf32 and amp both choose the precision of matrix products; use one")
    if not (0 < timeout < 2**31 and 0 < exit_timeout < 2**30):
        raise ValueError("timeout and exit_timeout must be positive numbers of seconds")
    with _lifetime(exit_timeout):
        identity = read_identity(os.environ)
        if level is not None:
            set_up_logging(identity, level)
        own_seed = _choose_seed(seed, identity.rank if seed_per_rank else 0)
        if _is_installed("torch"):
            from . import _torch

            devices = choose_devices(identity, _torch.count_gpus(), require_gpus)
            _torch.configure(devices, own_seed, mode, tf32, detect_anomaly)
            chosen = _choose_backend(wanted, identity, devices)
        elif wanted in ("nccl", "gloo") or mode or tf32 or detect_anomaly:
            raise identity.error("these options of rankup.worker() need PyTorch; install it")
        else:
            visible = max(identity.planned_devices, default=-1) + 1
            devices, chosen = choose_devices(identity, visible, require_gpus), None
        ready = _describe(identity, devices, chosen, own_seed, amp)
        _group.open(identity, ready, timeout)
        if own_seed is not None:
            _seed_generators(own_seed)
        yield ready


@contextmanager
def _lifetime(exit_timeout: float) -> Iterator[None]:
    if not _in_use.acquire(blocking=False):
        raise Error("rankup.worker() is in use already; pass its worker on instead")
    try:
        _witness.begin(exit_timeout)
        _group.close()
        yield
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            _group.close()
        else:
            _witness.record(error)
        raise
    else:
        _group.close()
    finally:
        _in_use.release()


def _describe(
    identity: Identity, devices: tuple[int, ...], backend: str | None, seed: int | None, amp: bool
) -> Worker:
    resume = os.environ.get("RANKUP_RESUME")
    return Worker(
        rank=identity.rank,
        world_size=identity.world_size,
        local_rank=identity.local_rank,
        local_world_size=identity.local_world_size,
        node_rank=identity.node_rank,
        nodes=identity.nodes,
        devices=devices,
        backend=backend,
        seed=seed,
        amp=amp,
        resume=Path(resume) if resume else None,
        nccl_id=read_nccl_id(os.environ),
    )
