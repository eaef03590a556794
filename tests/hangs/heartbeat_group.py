"""One rank gets stuck, while a thread in each keeps a group of its own going."""

import threading
import time

import torch
import torch.distributed as dist
from common import begin


def beat(group):
    while True:
        time.sleep(0.2 * (rank + 1))
        dist.all_reduce(torch.ones(1), group=group)


rank = begin()
dist.barrier()
threading.Thread(target=beat, args=[dist.new_group()], daemon=True).start()
if rank == 1:
    threading.Event().wait()  # culprit: 1
dist.all_reduce(torch.ones(4))
