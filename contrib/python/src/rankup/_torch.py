"""All that needs PyTorch. It is imported only if PyTorch is installed."""

import os
import socket
import time
from datetime import timedelta

import torch
import torch.distributed as dist

from ._identity import Identity, read_number

# For cuDNN: enabled, deterministic, benchmark.
_CUDNN_FLAGS = {
    "on": (True, False, False),
    "off": (False, False, False),
    "deterministic": (True, True, False),
    "benchmark": (True, False, True),
}
# Kept for a later group: a quick rank would else connect to the store that rank 0 is closing.
_stores: dict[tuple[int, str, int], dist.Store] = {}


def count_gpus() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def device_of(devices: tuple[int, ...]) -> torch.device:
    return torch.device("cuda", devices[0]) if devices else torch.device("cpu")


def configure(
    devices: tuple[int, ...],
    seed: int | None,
    cudnn: str | None,
    tf32: bool | None,
    detect_anomaly: bool | None,
) -> None:
    flags = torch.backends.cudnn
    if devices:
        torch.cuda.set_device(devices[0])
    if seed is not None:
        torch.manual_seed(seed)
    if cudnn is not None:
        flags.enabled, flags.deterministic, flags.benchmark = _CUDNN_FLAGS[cudnn]
    if tf32 is not None:
        torch.backends.cuda.matmul.allow_tf32 = flags.allow_tf32 = tf32
    if detect_anomaly is not None:
        torch.autograd.set_detect_anomaly(detect_anomaly)


def _await_store(identity: Identity, host: str, port: int, timeout: float) -> None:
    """Returns as soon as the store listens. PyTorch itself would sleep for ever longer times."""
    if identity.rank == 0 or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        return
    deadline = time.monotonic() + timeout
    # All ranks together try about 25,000 times a second at most.
    pause = max(0.01, identity.world_size / 25_000)
    while True:
        try:
            socket.create_connection((host, port), timeout=min(timeout, 5)).close()
            return
        except OSError as failure:
            if time.monotonic() >= deadline:
                raise identity.error(
                    f"rank 0 has not opened its store at {host} port {port} within {timeout:g} s "
                    f"({failure}); look for errors on its node"
                ) from None
        time.sleep(pause)


def _connect(identity: Identity, timeout: float) -> dist.Store:
    host = os.environ.get("MASTER_ADDR")
    if not host:
        raise identity.error("MASTER_ADDR is not set; start the script with rankup or torchrun")
    port = read_number(os.environ, "MASTER_PORT", range(1, 2**16))
    key, limit = (os.getpid(), host, port), timedelta(seconds=timeout)
    if key not in _stores:
        _await_store(identity, host, port, timeout)
        _stores[key], _, _ = next(dist.rendezvous("env://", timeout=limit))
    store = _stores[key]
    store.set_timeout(limit)
    # The store outlives a group, and must not serve that one's keys to the next.
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT")
    generation = store.add(f"rankup/groups/{attempt}/{identity.rank}", 1)
    return dist.PrefixStore(f"rankup/{generation}", store)


def refuse_open_group(identity: Identity) -> None:
    if dist.is_initialized():
        raise identity.error("a process group is open already; leave that to rankup.worker()")


def open_group(identity: Identity, backend: str, devices: tuple[int, ...], timeout: float) -> None:
    # Imported later, as an optimizer would, it keeps the group alive past its destruction, and
    # gloo's threads can then abort the interpreter as it exits.
    import torch.distributed.nn  # noqa: F401

    store = _connect(identity, timeout)
    agreed = store.compare_set("backend", "", backend).decode()
    if agreed != backend:
        raise identity.error(
            f"this rank chooses {backend} and another {agreed}; some node lacks its GPUs, so check "
            "nvidia-smi on each"
        )
    dist.init_process_group(
        backend,
        store=store,
        rank=identity.rank,
        world_size=identity.world_size,
        timeout=timedelta(seconds=timeout),
        device_id=device_of(devices) if backend == "nccl" else None,
    )
    # Rank 0 takes the store with it when it ends, so it must not outrun the others' start.
    dist.barrier()


def close_group() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
