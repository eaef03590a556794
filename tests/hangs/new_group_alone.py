"""Only one rank makes a new group."""

import torch.distributed as dist
from common import begin

rank = begin()
dist.barrier()
if rank == 1:
    dist.new_group([1, 2])  # culprit: 1
dist.barrier()
