"""Rank 0 leaves a value in the store and ends. The last rank reads it once rank 0 is gone."""

import os
import time
from pathlib import Path

import torch.distributed as dist

store, rank, size = next(dist.rendezvous("env://"))
if rank == 0:
    store.set("left", "behind")
    store.set("pid", str(os.getpid()))
elif rank == size - 1:
    # The cluster's nodes share one PID namespace.
    process = Path("/proc", store.get("pid").decode())
    while process.exists():
        time.sleep(0.05)
    print("rank 0 left", store.get("left").decode(), flush=True)
    store.set("done", "")
else:
    store.wait(["done"])
