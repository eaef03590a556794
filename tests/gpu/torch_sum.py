"""torch_sum.py DEVICE: sums 1 to N in the process group that rankup.worker() opens."""

import os
import sys

import torch
import torch.distributed as dist

import rankup

on_gpu = sys.argv[1] != "cpu"
# A single rank gets a group only by name.
backend = "auto" if os.environ["WORLD_SIZE"] != "1" else "nccl" if on_gpu else "gloo"
with rankup.worker(backend=backend, require_gpus=on_gpu, timeout=120) as w:
    number = torch.tensor(w.rank + 1, device=w.device)
    dist.all_reduce(number)
    os.write(1, f"{dist.get_backend()} sum {number.item()} on {number.device}\n".encode())
