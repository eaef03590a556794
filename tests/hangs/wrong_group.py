"""One rank calls the collectives of two groups in the other order.

Of the kind of https://github.com/meta-pytorch/torchrec/pull/4149
"""

import torch
import torch.distributed as dist
from common import begin

rank = begin()
first, second = dist.new_group(), dist.new_group()
if rank == 2:
    dist.all_reduce(torch.ones(4), group=second)  # culprit: 2
dist.all_reduce(torch.ones(4), group=first)
if rank != 2:
    dist.all_reduce(torch.ones(4), group=second)
