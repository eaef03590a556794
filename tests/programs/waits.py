"""Plain PyTorch on gloo, in which ranks wait for each other in one of several ways."""

import os
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist


def await_file(name):
    while not Path(name).exists():
        time.sleep(0.05)


def saves():
    """Rank 0 saves twice, for as long as the test likes, and all ranks go on."""
    for step in range(2):
        if rank == 0:
            Path(f"saving-{step}").touch()
            await_file(f"saved-{step}")
        dist.barrier()


def overlaps():
    """A receive and a collective stay unfinished while their ranks do other things."""
    if rank == 1:
        work = [dist.irecv(torch.ones(1), 0), dist.all_reduce(torch.ones(1), async_op=True)]
    time.sleep(6)
    layer, until = torch.nn.Linear(1500, 1500), time.monotonic() + 6
    while time.monotonic() < until:
        layer(torch.ones(1500, 1500)).sum().backward()
    if rank == 0:
        work = [dist.isend(torch.ones(1), 1)]
    if rank != 1:
        dist.all_reduce(torch.ones(1))
    for each in work if rank < 2 else []:
        each.wait()


def times_out():
    group = dist.new_group(timeout=timedelta(seconds=6))
    if rank == 1:
        dist.barrier(group)
    dist.all_reduce(torch.ones(4), group=group)


def lags():
    """Rank 2 is slow at each step, and at the test's word stops coming."""
    Path(f"pid-{rank}").write_text(str(os.getpid()))
    while True:
        if rank == 2:
            time.sleep(3600 if Path("hang").exists() else 0.3)
        dist.all_reduce(torch.ones(4))


def is_cut_off():
    """The test drops the packets between the nodes."""
    Path(f"up-{rank}").touch()
    await_file("cut")
    dist.all_reduce(torch.ones(4))


dist.init_process_group("gloo")
rank = dist.get_rank()
dist.barrier()
globals()[sys.argv[1]]()
dist.destroy_process_group()
