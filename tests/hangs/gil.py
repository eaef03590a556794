"""A C library that does not release the GIL gets stuck in one rank.

Of the kind of https://github.com/pytorch/pytorch/pull/40495
"""

import ctypes

import torch
import torch.distributed as dist
from common import begin


def decode():
    ctypes.PyDLL(None).sleep(3600)  # culprit: 2


rank = begin()
for step in range(6):
    if rank == 2 and step == 3:
        decode()
    dist.all_reduce(torch.ones(4))
