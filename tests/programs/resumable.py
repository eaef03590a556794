"""Training that saves step-N folders, and goes on from --continue. Prints its weights' digest."""

import argparse
import hashlib
import os
import signal
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.nn

parser = argparse.ArgumentParser()
parser.add_argument("--continue", dest="checkpoint", type=Path)
parser.add_argument("--die-at", type=int, help="rank 1 is killed while this step is being saved")
parser.add_argument("--wait-at", type=int, help="save this step and exit, once SIGUSR1 has come")
arguments = parser.parse_args()
warned = []
signal.signal(signal.SIGUSR1, lambda *_: warned.append(True))

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
model = torch.nn.Linear(8, 1)
done = 0
if arguments.checkpoint:
    done, weights = torch.load(arguments.checkpoint / "state.pt")
    model.load_state_dict(weights)

for step in range(done + 1, 21):
    inputs = torch.randn(16, 8, generator=torch.Generator().manual_seed(100 * step + rank))
    model.zero_grad()
    (model(inputs) - inputs[:, :1]).square().mean().backward()
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)
        parameter.data -= 0.05 * parameter.grad
    folder = Path(f"step-{step}")
    first_run = not arguments.checkpoint
    if rank == 0:
        folder.mkdir(exist_ok=True)
    dist.barrier()
    if first_run and step == arguments.die_at and rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    dist.barrier()
    if rank == 0:
        torch.save((step, model.state_dict()), folder / "state.pt")
        (folder / "whole").touch()
    if first_run and step == arguments.wait_at:
        dist.barrier()
        print("waiting for the warning")
        while not warned:
            time.sleep(0.05)
        break
else:
    if rank == 0:
        values = [parameter.tolist() for parameter in model.parameters()]
        print("sha256", hashlib.sha256(repr(values).encode()).hexdigest())
dist.destroy_process_group()
