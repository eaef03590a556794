"""The training runs in a thread of its own, where one rank gets stuck."""

import threading

import torch
import torch.distributed as dist
from common import begin


def train():
    for step in range(6):
        if rank == 1 and step == 3:
            threading.Event().wait()  # culprit: 1
        dist.all_reduce(torch.ones(4))


rank = begin()
dist.barrier()
thread = threading.Thread(target=train)
thread.start()
thread.join()
