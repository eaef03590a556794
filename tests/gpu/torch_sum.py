"""Sums 1 to N on PyTorch's NCCL backend, which rankup.worker() opens."""

import os

import torch
import torch.distributed as dist

import rankup

backend = "nccl" if os.environ["WORLD_SIZE"] == "1" else "auto"
with rankup.worker(backend=backend, require_gpus=True, timeout=60) as w:
    number = torch.tensor(w.rank + 1, device=w.device)
    dist.all_reduce(number)
    os.write(1, f"{dist.get_backend()} sum {number.item()} on {number.device}\n".encode())
