"""What the stand-ins share. They are not the programs that they are named after: each only takes
that program's arguments, enforces its rules for starting, and then reduces a number on gloo.

CUDA is stood in for too: there are as many devices as CUDA_VISIBLE_DEVICES has entries.
"""

import os
import socket
import sys

import torch
import torch.distributed as dist


def require(condition, complaint):
    if not condition:
        sys.exit(f"stand-in: {complaint}")


def visible_gpus():
    return [gpu for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]


def select(devices):
    """Names the devices. Using others than those that rankup bound the rank to is an error."""
    for device in devices:
        require(0 <= device < len(visible_gpus()), f"invalid device ordinal {device}")
    chosen, planned = ",".join(map(str, devices)), os.environ["RANKUP_DEVICES"]
    require(chosen == planned, f"it takes the devices {chosen}, but was placed for {planned}")
    return ",".join(visible_gpus()[device] for device in devices)


def finish(text):
    """Prints the rank, the sum of every rank's number counted from 1, and text."""
    rank, world_size, total = 0, 1, torch.tensor(1)
    if dist.is_initialized():
        rank, world_size = dist.get_rank(), dist.get_world_size()
        total += rank
        dist.all_reduce(total)
        dist.destroy_process_group()
    line = f"result: {socket.gethostname()} rank {rank}/{world_size} sum {total} {text}\n"
    os.write(1, line.encode())
