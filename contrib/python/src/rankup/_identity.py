"""Who this process is, read from the environment of rankup, of torchrun, or of neither."""

import socket
from collections.abc import Mapping
from dataclasses import dataclass

NCCL_ID_BYTES = 128
_TASK_COUNTS = ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE")


class Error(RuntimeError):
    """The worker cannot be set up, or cannot reach rankup."""

    __module__ = "rankup"


@dataclass(frozen=True)
class Identity:
    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_world_size: int = 1
    node_rank: int = 0
    nodes: int = 1
    planned_devices: tuple[int, ...] = ()

    def error(self, reason: str) -> Error:
        return Error(f"{socket.gethostname()} rank {self.rank}: {reason}")


def _bad_variable(env: Mapping[str, str], name: str, wanted: str) -> Error:
    found = repr(env[name]) if name in env else "not set"
    return Error(
        f"{socket.gethostname()}: {name} is {found}, and must be {wanted}; leave it to the launcher"
    )


def read_number(env: Mapping[str, str], name: str, allowed: range, usual: int | None = None) -> int:
    text = env.get(name, "").strip()
    if not text and usual is not None:
        return usual
    if not text.isdecimal() or int(text) not in allowed:
        raise _bad_variable(env, name, f"a number from {allowed[0]} to {allowed[-1]}")
    return int(text)


def _refuse_unlinked_tasks(env: Mapping[str, str]) -> None:
    for name in _TASK_COUNTS:
        count = env.get(name, "").strip()
        if count.isdecimal() and int(count) > 1:
            raise Error(
                f"{socket.gethostname()}: {name} is {count} but RANK is not set, so each task "
                "would train alone; put rankup before the program"
            )


def _read_devices(env: Mapping[str, str]) -> tuple[int, ...]:
    text = env.get("RANKUP_DEVICES", "").strip()
    entries = [entry.strip() for entry in text.split(",")] if text else []
    if not all(entry.isdecimal() for entry in entries):
        raise _bad_variable(env, "RANKUP_DEVICES", "a list of indexes")
    return tuple(map(int, entries))


def read_identity(env: Mapping[str, str]) -> Identity:
    if "RANK" not in env:
        _refuse_unlinked_tasks(env)
        return Identity()
    world_size = read_number(env, "WORLD_SIZE", range(1, 2**31))
    indexes, sizes = range(world_size), range(1, world_size + 1)
    local_rank = read_number(env, "LOCAL_RANK", indexes, 0 if world_size == 1 else None)
    local_world_size = read_number(env, "LOCAL_WORLD_SIZE", sizes, local_rank + 1)
    nodes = read_number(env, "GROUP_WORLD_SIZE", sizes, 1)
    # --visible-gpus own makes LOCAL_RANK 0. Any other difference means that a launcher below
    # rankup started this worker, and that the plan is the launcher's.
    planned = read_number(env, "RANKUP_LOCAL_RANK", range(2**31), -1)
    plan_is_ours = 0 <= planned < local_world_size and local_rank in (0, planned)
    return Identity(
        rank=read_number(env, "RANK", indexes),
        world_size=world_size,
        local_rank=planned if plan_is_ours else local_rank,
        local_world_size=local_world_size,
        node_rank=read_number(env, "GROUP_RANK", range(nodes), 0),
        nodes=nodes,
        planned_devices=_read_devices(env) if plan_is_ours else (),
    )


def read_nccl_id(env: Mapping[str, str]) -> bytes | None:
    if not env.get("RANKUP_NCCL_ID"):
        return None
    try:
        nccl_id = bytes.fromhex(env["RANKUP_NCCL_ID"])
    except ValueError:
        nccl_id = b""
    if len(nccl_id) != NCCL_ID_BYTES:
        raise _bad_variable(env, "RANKUP_NCCL_ID", f"{2 * NCCL_ID_BYTES} hex digits")
    return nccl_id


def choose_devices(identity: Identity, visible: int, required: bool) -> tuple[int, ...]:
    """The rank's GPUs, given how many PyTorch can use."""
    planned = identity.planned_devices
    if planned and max(planned) >= visible:
        raise identity.error(
            f"rankup planned GPU {max(planned)}, but PyTorch can use {visible}; check nvidia-smi "
            "and that this PyTorch is built for the driver, or run on CPUs with "
            "rankup --visible-gpus none"
        )
    if planned:
        return planned
    if visible == 0 and required:
        raise identity.error(
            "GPUs are required, and none can be used; check nvidia-smi, CUDA_VISIBLE_DEVICES and "
            "the job's --gpus-per-node"
        )
    if 0 < visible < identity.local_world_size:
        raise identity.error(
            f"the node has {identity.local_world_size} ranks and only {visible} GPU(s); start "
            "fewer ranks, or ask for more GPUs"
        )
    return (identity.local_rank,) if visible else ()
